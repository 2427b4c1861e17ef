-- Resetting options, and definitions that are refused.
\getenv srcdir PG_ABS_SRCDIR
\i :srcdir/sql/support/setup.sql
CREATE ROLE regress_partner;
CREATE ROLE regress_successor;

-- Queues
CREATE PROCEDURE reader() LANGUAGE sql AS '';
SELECT broker_create_queue('q', activation_procedure => 'reader', activation_status => false,
                           handle_system_messages => true);
SELECT broker_alter_queue('q', max_readers => 0, reset => '{activation_status, handle_system_messages}');
SELECT is_activation_enabled, handle_system_messages FROM broker.service_queues WHERE name = 'q';
SELECT broker_alter_queue('q', activation_procedure => 'reader');

-- The built-in handler logs a reply that nobody expects, and leaves the dialog open.
CALL dialog('a');
SELECT broker_send(i('a'), 'request');
SELECT broker_send(t('a'), 'reply');
SELECT broker_end_dialogs(m) FROM broker_receive('client') m;
SELECT states('a'), description FROM broker.errors WHERE conversation_handle = i('a');

-- Message types, contracts and priorities
SELECT try(format($$broker_create_contract('c', '{DEFAULT}', ARRAY[%L])$$, name))
FROM broker.service_message_types WHERE name ~ '/(Error|EndDialog|DialogTimer)$' ORDER BY name;
SELECT broker_create_message_type('job');
SELECT broker_enqueue('q', message_type => 'job') > 0;
SELECT try($$broker_drop_message_type('job')$$);
SELECT broker_purge('q');
SELECT try($$broker_drop_message_type('job')$$);
SELECT broker_create_priority('p', remote_service => 'server');
SELECT broker_alter_priority('p', reset => '{remote_service}');
SELECT remote_service_name FROM broker.conversation_priorities;

-- Routes and the endpoint
SELECT broker_create_route('r', 'LOCAL', 's', 'current database');
SELECT try($$broker_alter_route('r', service_name => 'SQL/ServiceBroker/BrokerConfiguration')$$, hint => true);
SELECT try($$broker_alter_route('r', reset => '{address}')$$, hint => true);
SELECT broker_alter_route('r', reset => '{broker_instance}');
SELECT remote_service_name, broker_instance FROM broker.routes WHERE name = 'r';
SELECT broker_create_endpoint('e', forwarding => true);
SELECT try($$broker_alter_endpoint('e', reset => '{name}')$$, hint => true);
SELECT broker_alter_endpoint('e', reset => '{forwarding}');
SELECT is_message_forwarding_enabled FROM broker.service_broker_endpoints;

-- Certificates and bindings
SELECT broker_create_certificate('c', active_for_begin_dialog => false, certificate_pem => '
-----BEGIN CERTIFICATE-----
MIIDBzCCAe+gAwIBAgIUd4nSnmFFk0lhQAb9vSRXC+1CkZ0wDQYJKoZIhvcNAQEL
BQAwEjEQMA4GA1UEAwwHcGFydG5lcjAgFw0yNjEyMjUxNjExMzFaGA8yMTI2MTIw
MTE2MTEzMVowEjEQMA4GA1UEAwwHcGFydG5lcjCCASIwDQYJKoZIhvcNAQEBBQAD
ggEPADCCAQoCggEBAKvTSEhjYOKLXjjT0CA7j5OOVROmPJ9sTGmeKg1cdFvJHuGU
aJHitUjDk9PnzPSUltCeMeR3A2lGSt7JnqWOh+FDIcpAbzKOULzuRmr0LTPY56n7
HfFZMsXVDnGSSqpEuLxie6CmJdFQ/QggTZkYbRqZgDWmYYZ2om5Kn1yAWjjoR9Es
AtE1qUtJlQN2TYPUdwGSWB6jRzERvau9uvUatPbfd1HzwD5k983muHyLKFPazI7h
M+x4N3pKldvA0dVriRtmJc2zNvKTT9QajF99jR/Sj+HmLoS59R7rY/7/Hzc7pO0l
XXL5l+xUPWRsHWWW+4JMu6XJ9/TzLPOhocor5uMCAwEAAaNTMFEwHQYDVR0OBBYE
FJgLvDZ6UEtt90vkAlGQ1djKU7wIMB8GA1UdIwQYMBaAFJgLvDZ6UEtt90vkAlGQ
1djKU7wIMA8GA1UdEwEB/wQFMAMBAf8wDQYJKoZIhvcNAQELBQADggEBAINS703h
CW/jf+5oItwxdsqIVXRO1pT4OIwIRCIeowbroSJYlOK6PpRHpc16DuaYq9PdlxSF
y/yNxFzwNyAaOmFLkwnn47m72Cx8NymrYa+rmCDsWenwsnN7+DRq6dK69V+0Nx4f
lj2YQK6AUpAcYq8sdd93tA+qTkK7BlIBIQHQlxYLiTzvqv+8UQ6mHtq9EXGATFiR
Zpd7rrHfB1gen3XqXS5SsUBSd8vk+EgvJRhNrmwFjgfXisuiivqrxpNdEkNeI/N4
1aqH+twDBeJfb3kzfiC8QWEs97jguXNVBM9s9rNUrg4HDX9d2K5ma/Su7L73r46n
RXdy5V4/NNEjVX8=
-----END CERTIFICATE-----
');
SELECT try($$broker_alter_certificate('c', 'key', private_key_file => 'key.pem')$$);
SELECT try($$broker_alter_certificate('c', reset => '{role}')$$, hint => true);
SELECT broker_alter_certificate('c', reset => '{private_key_pem, active_for_begin_dialog}');
SELECT has_private_key, is_active_for_begin_dialog FROM broker.certificates;
SELECT broker_create_remote_service_binding('b', 'far', 'regress_partner', anonymous => true);
SELECT try($$broker_create_remote_service_binding('b2', 'far', 'regress_partner')$$);
SELECT try($$broker_alter_remote_service_binding('b', reset => '{role}')$$, hint => true);
SELECT broker_alter_remote_service_binding('b', 'regress_successor', reset => '{anonymous}');
SELECT role, is_anonymous_on FROM broker.remote_service_bindings;

-- Whatever takes a broker_instance reads it alike.
SELECT try(format(call, instance))
FROM unnest(ARRAY[repeat('0', 31) || 'x0']) instance, unnest(ARRAY[
    $$broker_begin_dialog('client', 's', broker_instance => %L)$$,
    $$broker_alter_route('r', broker_instance => %L)$$,
    $$broker_diagnose('client', 's', broker_instance => %L)$$,
    $$broker_create_event_notification('n', '{CREATE_TABLE}', 's', broker_instance => %L)$$]) call;

SELECT broker_drop_route('r'), broker_drop_endpoint('e'), broker_drop_certificate('c'),
       broker_drop_remote_service_binding('b');
DROP ROLE regress_partner, regress_successor;
\i :teardown
