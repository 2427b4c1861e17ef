-- Renames things that the broker refers to, each in a transaction of its own.  A name gains "_2", or loses it.
-- Roles belong to the server, so only the database "postgres" renames them.
SELECT format('ALTER %s %s %I', command, CASE WHEN command LIKE 'TABLE%' THEN format('%I TO', name) ELSE 'RENAME TO' END,
              CASE WHEN name LIKE '%\_2' THEN left(name, -2) ELSE name || '_2' END)
FROM (SELECT 'VIEW ' || oid::regclass, relname::text FROM pg_class WHERE relname ~ '^(inbox|changes|notices)(_2)?$'
      UNION ALL
      SELECT 'TABLE diary RENAME', attname FROM pg_attribute WHERE attrelid = to_regclass('diary') AND attnum = 1
      UNION ALL
      SELECT 'ROUTINE ' || oid::regprocedure, proname FROM pg_proc
      WHERE proname ~ '^(read_(inbox|change|event|desk|memo)|readtransfers|file)(_2)?$'
      UNION ALL
      SELECT 'SERVER ' || srvname, srvname FROM pg_foreign_server WHERE srvname ~ '^(hub|mirror|east|west)(_2)?$'
      UNION ALL
      SELECT 'ROLE ' || rolname, rolname FROM pg_roles
      WHERE rolname ~ '^(teller|east|west|branch)(_2)?$' AND current_database() = 'postgres'
      UNION ALL
      SELECT 'SCHEMA ' || nspname, nspname FROM pg_namespace WHERE nspname LIKE 'back_office%') o (command, name)
\gexec
