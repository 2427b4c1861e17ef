/*
 * certificates.c
 *	  Creates, alters and drops certificates and remote service bindings.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/errors.h"
#include "ddl/ddl.h"
#include "dialog/route.h"
#include "shmem/outcome.h"
#include "transport/keys.h"
#include "transport/security.h"
#include "transport/stored_keys.h"

/*
 * Checks that the user may name the role.  Whoever has a role's certificate can act as
 * that role, so we require the right to SET ROLE to it.
 */
static StoredRole *
check_role(const char *name)
{
	Oid role = get_role_oid(name, true);

	if (!OidIsValid(role))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("role \"%s\" does not exist", name),
						errhint("Create it first.  It need not be able to log in.")));
	if (!member_can_set_role(GetUserId(), role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be able to SET ROLE \"%s\"", name),
				 errdetail(
					 "The holder of a role's certificate sends messages as that role."),
				 errhint("Have the role granted to you, or do this as a superuser.")));
	return role_store(role);
}

static void
check_may_use_file(void)
{
	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg(
					 "only a superuser may set private_key_file, or give one to another role"),
				 errhint("Pass the key itself as private_key_pem.")));
}

static void
report_invalid_key(const Certificate *certificate, const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("invalid private key for certificate \"%s\"", certificate->base.name),
			 errdetail_internal("%s", problem),
			 errhint(
				 "Give the certificate's own key, in PEM form and without a passphrase.")));
}

/*
 * Puts the private key in the certificate as it was given; save() stores it in the
 * vault.  We refuse a ticket (see transport/stored_keys.c).  A ticket is not secret, so
 * passing one must not give the caller the key that it stands for.
 */
static void
set_private_key(Certificate *certificate, const CertificateOptions *options)
{
	if (options->private_key != NULL && options->private_key_file != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot give both private_key_pem and private_key_file"),
						errhint("Give one of them.")));
	if (options->private_key_file != NULL)
		check_may_use_file();
	if (options->private_key != NULL && private_key_is_ticket(options->private_key))
		report_invalid_key(certificate, "The private key is not in PEM form.");
	certificate->private_key = unconstify(char *, options->private_key);
	certificate->private_key_file = unconstify(char *, options->private_key_file);
}

static void
check_private_key(const Certificate *certificate)
{
	const char *problem = keys_check_private(certificate);

	if (problem != NULL)
		report_invalid_key(certificate, problem);
}

static void
apply_options(Certificate *certificate, const CertificateOptions *options)
{
	ListCell *cell;

	foreach(cell, options->reset)
	{
		if (pg_strcasecmp(lfirst(cell), "private_key_pem") == 0)
			certificate->private_key = NULL;
		else if (pg_strcasecmp(lfirst(cell), "private_key_file") == 0)
			certificate->private_key_file = NULL;
		else if (pg_strcasecmp(lfirst(cell), "active_for_begin_dialog") == 0)
			certificate->active = true;
		else
			ddl_report_unknown_reset(
				lfirst(cell),
				"private_key_pem, private_key_file or active_for_begin_dialog");
	}
	if (options->role != NULL)
		certificate->role = check_role(options->role);
	if (options->active != NULL)
		certificate->active = *options->active;
	if (options->private_key != NULL || options->private_key_file != NULL)
	{
		set_private_key(certificate, options);
		check_private_key(certificate);
	}
}

static void
save(Certificate *certificate)
{
	if (certificate->private_key != NULL)
		certificate->private_key = private_key_store(certificate->private_key);
	definition_save(&certificate->base);
	outcome_review();
}

void
certificate_create(const char *name, const char *pem, const CertificateOptions *options,
				   bool if_not_exists)
{
	Certificate		   certificate = {.base = {KIND_CERTIFICATE, 0, pstrdup(name)}};
	const Certificate *twin;
	const char		  *problem;

	if (!ddl_start_create(KIND_CERTIFICATE, name, if_not_exists))
		return;
	set_private_key(&certificate, options);
	problem = keys_read_certificate(pem, &certificate);
	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid certificate \"%s\"", name),
				 errdetail_internal("%s", problem),
				 errhint("Give one certificate, alone or with its chain.  "
						 "Make one with openssl req -x509 -newkey rsa:2048 -nodes.")));

	/*
	 * We recognize a peer by its certificate, so a certificate may be installed only
	 * once.  The lock on the empty name keeps others from creating any certificate
	 * meanwhile.
	 */
	definition_lock(KIND_CERTIFICATE, "", AccessExclusiveLock);
	(void) definitions_refresh();
	twin = certificate_by_fingerprint(certificate.fingerprint);
	if (twin != NULL)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("this certificate is already installed as \"%s\"",
							   twin->base.name),
						errhint("Alter that one instead.")));
	certificate.role = role_store(GetUserId());
	apply_options(&certificate, options);
	save(&certificate);
}

void
certificate_alter(const char *name, const CertificateOptions *options)
{
	Certificate certificate =
		*(Certificate *) ddl_start_change(KIND_CERTIFICATE, name, false);
	Certificate before = certificate;

	/* Otherwise whoever can alter the certificate could get the use of that key file. */
	if (options->role != NULL && certificate.private_key_file != NULL)
		check_may_use_file();
	if (options->role != NULL && OidIsValid(role_oid(before.role)))
		(void) check_role(role_label(before.role));
	apply_options(&certificate, options);
	if (options->role != NULL && !OidIsValid(role_oid(before.role)))
		remotes_replace_role(before.role, certificate.role);
	if (certificate.private_key == NULL && certificate.private_key_file == NULL)
		security_retire(&before);
	if (before.private_key != NULL && before.private_key != certificate.private_key)
		private_key_discard(before.private_key);
	save(&certificate);
}

void
certificate_drop(const char *name, bool if_exists)
{
	const Certificate *certificate = ddl_start_change(KIND_CERTIFICATE, name, if_exists);

	if (certificate == NULL)
		return;
	security_retire(certificate);
	if (certificate->private_key != NULL)
		private_key_discard(certificate->private_key);
	definition_delete(&certificate->base);
	outcome_review();
}

void
binding_create(const char *name, const char *service, const char *role, bool anonymous,
			   bool if_not_exists)
{
	Binding binding = {{KIND_BINDING, 0, pstrdup(name)},
					   pstrdup(service),
					   NULL,
					   anonymous};

	if (!ddl_start_create(KIND_BINDING, name, if_not_exists))
		return;
	ddl_check_name("service", service);
	binding.role = check_role(role);
	definition_lock(KIND_BINDING, "", AccessExclusiveLock);
	(void) definitions_refresh();
	if (binding_for(service) != NULL)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("service \"%s\" already has the binding \"%s\"", service,
							   binding_for(service)->base.name),
						errdetail_number(9619), errhint("Alter that binding instead.")));
	definition_save(&binding.base);
	outcome_review();
}

void
binding_alter(const char *name, const char *role, const bool *anonymous, List *reset)
{
	Binding	  binding = *(Binding *) ddl_start_change(KIND_BINDING, name, false);
	ListCell *cell;

	foreach(cell, reset)
	{
		if (pg_strcasecmp(lfirst(cell), "anonymous") != 0)
			ddl_report_unknown_reset(lfirst(cell), "anonymous");
		binding.anonymous = false;
	}
	if (role != NULL)
		binding.role = check_role(role);
	if (anonymous != NULL)
		binding.anonymous = *anonymous;
	definition_save(&binding.base);
	outcome_review();
}

void
binding_drop(const char *name, bool if_exists)
{
	const Definition *binding = ddl_start_change(KIND_BINDING, name, if_exists);

	if (binding == NULL)
		return;
	definition_delete(binding);
	outcome_review();
}
