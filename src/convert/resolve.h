/*
 * resolve.h
 *	  Resolves the names and types in expressions and queries.  Private to this directory.
 *
 * The result for an expression is its type in T-SQL, and SQL that gives the same
 * value.  Whatever comes from the script is in it as a literal or a quoted name.
 */
#ifndef BROKER_RESOLVE_H
#define BROKER_RESOLVE_H

#include "utils/builtins.h"

#include "convert/convert.h"

/* From TYPE_NULL on, in rising order of T-SQL's precedence */
typedef enum TypeKind
{
	TYPE_UNKNOWN,
	TYPE_NULL,
	TYPE_BINARY,
	TYPE_STRING,
	TYPE_UUID,
	TYPE_BIT,
	TYPE_TINYINT,
	TYPE_SMALLINT,
	TYPE_INT,
	TYPE_BIGINT,
	TYPE_MONEY,
	TYPE_DECIMAL,
	TYPE_REAL,
	TYPE_FLOAT,
	TYPE_TIME,
	TYPE_DATE,
	TYPE_DATETIME,
	TYPE_DATETIME2,
	TYPE_OFFSET,
	TYPE_XML,
} TypeKind;

typedef struct DataType
{
	TypeKind kind;
	int		 length; /* or precision; LENGTH_MAX if it has no limit */
	int		 scale;	 /* digits after the point, also of seconds */
	bool	 national;
	bool	 fixed; /* it is padded to its length, or is a smalldatetime */
	bool guessed; /* it was read from the catalog, where several of T-SQL's types look alike */
} DataType;

/* The style of a cast that names none, and the one that reads the times of XML */
#define NO_STYLE (-1)
#define XML_STYLE 127

#define MONEY_OR_DECIMAL "money or decimal"

#define type_of(k) \
	((DataType){(k), LENGTH_MAX, (k) == TYPE_MONEY ? 4 : (k) == TYPE_DATETIME ? 3 : 0})
#define string_type(n) ((DataType){TYPE_STRING, (n), .national = true})
#define is_integer(t) ((t).kind >= TYPE_TINYINT && (t).kind <= TYPE_BIGINT)
#define is_number(t) ((t).kind >= TYPE_TINYINT && (t).kind <= TYPE_FLOAT)
#define is_smallmoney(t) ((t).kind == TYPE_MONEY && (t).length == 10)
#define is_temporal(t) ((t).kind >= TYPE_TIME && (t).kind <= TYPE_OFFSET)

typedef struct Typed
{
	const char *sql;
	DataType	type;
	bool		compound; /* it needs parentheses as an operand */
	const char *constant; /* the text of a number or a string */
	const char *as_xml;	  /* for a string that FOR XML has made, the SQL for it as XML */
	bool		not_null;
	bool		folded;	 /* it is the name of an object, and so in lower case */
	bool		is_node; /* it is a row of nodes() */
} Typed;

typedef struct Field
{
	const char *name;	 /* folded */
	const char *written; /* NULL if its spelling in T-SQL is not known */
	DataType	type;
	const char *reading; /* a template for its value, with $1 for the column; may be NULL */
	bool		not_null;
	bool		identity;
	bool		computed;
	bool		folded;
	bool		is_node;
	bool		added; /* SQL Server's view lacks it, so a star leaves it out */
} Field;

/* A table, a view or a queue */
typedef struct Table
{
	const char *sql;
	List	   *fields;
	bool		known; /* if not, it may have any column */
	bool		is_queue;
} Table;

typedef struct Local
{
	const char		  *sql;
	const char		  *declared; /* its type in PL/pgSQL, and any first value */
	DataType		   type;
	bool			   is_parameter;
	Table			  *rows; /* of a table variable or a cursor */
	const TableSyntax *table;
	const Select	  *query; /* of a cursor */
	bool			   reads_variables;
	bool			   just_read; /* its rows are there for the OPEN that comes next */
} Local;

typedef struct Parameter
{
	const char *name;
	DataType	type;
	bool		output;
	const char *initial;  /* its default, or NULL */
	const char *declared; /* its type in PostgreSQL */
} Parameter;

typedef struct Procedure
{
	const char *sql;
	List	   *parameters;
	bool		known;
	bool  hands_over; /* it gives an error to its caller's CATCH, and does not raise it */
	Step *step;		  /* its definition, if the script has that */
} Procedure;

/* An entry of FROM, as a column's name finds it */
typedef struct Range
{
	const char	 *name;	   /* folded */
	const char	 *written; /* for FOR XML AUTO */
	const char	 *sql;
	Table		 *table;
	const Source *source;
	bool		  nullable;		  /* an outer join may leave it out */
	bool		  only_qualified; /* a bare name does not find its columns */
} Range;

typedef struct Scope
{
	struct Scope *outer;
	List		 *ranges;
	List		 *queries; /* of Range: those of WITH */
	List		 *namespaces;
	List		 *locked;	 /* of Range */
	bool		  qualifies; /* every column is given its table's name */
	bool		  aggregates;
	bool		  collects; /* columns are read from _row, and listed in "collected" */
	List		 *collected;
} Scope;

/* What all the units of a script share */
typedef struct Project
{
	const Script   *script;
	const SqlStyle *style;
	NameMap		   *tables; /* by qualified name */
	NameMap		   *procedures;
	NameMap		   *indexes;
	bool grown; /* one of those has gained an entry, which is in the current memory context */
} Project;

/* What is known of the routine or batch that is being converted */
typedef struct Resolver
{
	Project	   *project;
	Scope	   *scope;
	NameMap	   *locals;			/* by T-SQL's name */
	NameMap	   *taken;			/* by PL/pgSQL's */
	NameMap	   *variable_names; /* those that the first pass has found, or NULL */
	List	   *declared;		/* of Local, in order */
	NameMap	   *temporary_tables;
	Table	   *inserted; /* in a trigger */
	Table	   *deleted;
	bool		has_event;	  /* it is a DDL trigger */
	const char *name;		  /* of the routine; may be NULL */
	const char *handling;	  /* the variable of the CATCH block around, if any */
	bool		fallible;	  /* what has been resolved may raise an error */
	bool		has_identity; /* an INSERT has come before this place */
	bool		has_called;	  /* an EXECUTE has come since that INSERT */
	bool		has_fetched;  /* a FETCH has come before this place */
	int missing_tables; /* how often a table has been named that does not exist yet */
	bool reads_ahead; /* @@TRANCOUNT and XACT_STATE() are to be read before the statement */
	List *read_ahead; /* the assignments that read them */
	List *table_locks;
	int	  line;
	List *manual;		 /* of Remark */
	int	  earlier_spots; /* how many of those belong to earlier statements */
	List *notes;
	List *needs;
} Resolver;

/* A query, in parts */
typedef struct ResolvedQuery
{
	const char *sql;
	const char *head; /* up to the select list */
	const char *tail; /* the clauses after the select list */
	List	   *values;
	List	   *fields;
	List	   *collected;
	bool		all_known;		/* no star stands for the columns of an unknown table */
	bool		items_fallible; /* for RECEIVE: its select list may raise an error */
	bool		one_row;		/* it returns no more than one row */
} ResolvedQuery;

#define make(type) ((type *) palloc0(sizeof(type)))
#define map_get(map, key) name_map_get(map, key, (int) strlen(key))
#define map_put(map, key, value) name_map_put(map, key, (int) strlen(key), value)

/* text.c */
extern char		  *joined(List *strings, const char *separator);
extern List		  *add_text(List *strings, const char *string);
extern char		  *filled(const char *pattern, const char *first, const char *second,
						  const char *third);
extern const char *literal_sql(const char *text);
extern const char *quoted_name(const char *name);
extern const char *name_sql(const char *name);
extern Typed	   typed(DataType type, const char *sql);
extern Typed	   compound(DataType type, const char *sql);
extern const char *operand(Typed value);
extern Typed	  *boxed(Typed value);
extern Typed	   manual(Resolver *r, const char *advice);
extern List		  *copy_remarks(List *remarks);
extern void		   remark(Resolver *r, const char *note);

/* types.c */
extern DataType resolve_type(Resolver *r, const TypeSyntax *syntax, int default_length);
extern const char *type_sql(DataType type);
extern const char *type_in_tsql(DataType type);
extern const char *type_name(DataType type);
extern const char *type_record(DataType type);
extern DataType	   recorded_type(const char *comment, DataType found);
extern DataType	   as_decimal(Typed value);
extern DataType	   common_type(List *values);

/* casts.c */
extern Typed cast_value(Resolver *r, Typed value, DataType type, int style);
extern Typed coerce(Resolver *r, Typed value, DataType type);
extern Typed coerce_to_column(Resolver *r, Typed value, DataType type);
extern Typed as_string(Resolver *r, Typed value);
extern Typed resolve_cast(Resolver *r, const Term *term);
extern Typed cast_to(Typed value, DataType type);
extern Typed checked_number(Typed value, DataType type);
extern Typed applied(DataType type, const char *pattern, Typed value);
extern Typed refuse_cast(Resolver *r, DataType from, DataType to);
extern Typed refuse_guess(Resolver *r, const char *choices);

/* date_casts.c */
extern Typed date_to_string(Resolver *r, Typed value, int style);
extern Typed to_temporal(Resolver *r, Typed value, DataType type, int style);
extern Typed rounded_time(Resolver *r, Typed value, DataType type);
extern bool	 needs_lost_offset(Resolver *r, Typed value);

/* catalog.c, which alone reads the database */
extern const char *catalog_schema_on_path(const char *name, bool is_routine);
extern const char *catalog_creation_schema(void);
extern Table	  *catalog_table(const char *schema, const char *name);
extern List		  *catalog_message_fields(void);
extern Procedure  *catalog_procedure(const char *schema, const char *name);
extern bool catalog_function(const char *schema, const char *name, List **parameters,
							 DataType *result);

/* objects.c */
extern const char *schema_for(Resolver *r, const Reference *reference, bool is_routine,
							  bool creates);
extern const char *object_sql(Resolver *r, const Reference *reference, bool is_routine,
							  bool creates);
extern Table	  *queue_table(const char *sql);
extern Table	  *find_table(Resolver *r, const Reference *reference);
extern Procedure  *find_procedure(Resolver *r, const Reference *reference);
extern Field	  *find_field(const Table *table, const char *name);

/* scopes.c */
extern const char *parameter_name(const char *name);
extern Local	  *declare_local(Resolver *r, const char *name, DataType type);
extern const char *own_variable(Resolver *r, const char *name, const char *declared);
extern Local	  *find_local(Resolver *r, const Term *variable);
extern Scope	  *enter_scope(Resolver *r);
extern void		   leave_scope(Resolver *r);
extern const char *alias_sql(const Resolver *r, const char *name);
extern Range	  *add_range(Resolver *r, const char *name, Table *table);
extern Range	  *find_range(Resolver *r, const char *name);
extern Typed	   field_value(Resolver *r, const Range *range, const Field *field,
							   bool qualified);
extern Typed	   resolve_column(Resolver *r, const Term *term);
extern Typed	   collect(Scope *scope, Typed value);

/* expressions.c, conditions.c, functions.c, aggregates.c, dates.c, xml_methods.c, for_xml.c */
extern Typed	   resolve_value(Resolver *r, const Term *term);
extern const char *resolve_as(Resolver *r, const Term *term, DataType type);
extern Typed	   unify(Resolver *r, List *values, List **sql);
extern const char *resolve_condition(Resolver *r, const Term *term);
extern const char *comparison_sql(Resolver *r, Typed left, const char *symbol,
								  Typed right);
extern Typed	   resolve_call(Resolver *r, const Term *term);
extern Typed	   resolve_global(Resolver *r, const Term *term);
extern bool		   resolve_aggregate(Resolver *r, const Term *term, const char *name,
									 Typed *result);
extern bool		   resolve_date_function(Resolver *r, const Term *term, const char *name,
										 Typed *result);
extern Typed	   resolve_method(Resolver *r, const Term *term);
extern Typed	   resolve_for_xml(Resolver *r, const Select *query);

/* sources.c, selects.c */
extern const char	*typed_columns(const Table *table);
extern const char	*rows_sql(const Table *table, const char *rows, const char *alias);
extern const char	*resolve_with(Resolver *r, const With *with);
extern const char	*resolve_source(Resolver *r, const Source *source);
extern void			 resolve_items(Resolver *r, List *items, ResolvedQuery *result);
extern const char	*resolve_orderings(Resolver *r, List *orderings,
									   const ResolvedQuery *outputs);
extern ResolvedQuery resolve_query(Resolver *r, const Select *query, bool collects);
extern ResolvedQuery resolve_receive(Resolver *r, const Step *step, const char *wait,
									 bool collects);
extern const char	*top_sql(Resolver *r, const Term *top);
extern const char	*select_list(const ResolvedQuery *query);
extern const char	*query_as(Resolver *r, const Select *query,
							  const ResolvedQuery *resolved, List *types);
extern Typed		 resolve_subquery(Resolver *r, const Select *query);

#endif
