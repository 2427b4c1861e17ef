/*
 * pem.c
 *	  Finds a certificate or a private key in the text of a PEM file.
 *
 * A file may hold a key and a whole chain, in any order and among other text.
 * As in keys.c, no error is raised while OpenSSL's objects are held, and its
 * error queue is left empty.  The caller frees what is returned.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "lib/stringinfo.h"

#include "transport/pem.h"

#define BEGIN_MARK "-----BEGIN "
#define END_WORDS "END CERTIFICATE"

static int
no_passphrase(char *buffer, int size, int writing, void *arg)
{
	return -1;
}

/*
 * Returns a BIO that reads a tidied copy of the text, or NULL if that is too long.
 *
 * OpenSSL ignores a PEM block that does not start at the beginning of a line.  That
 * happens after a byte order mark, in indented text, and where files were joined without
 * a line break.  Nor does it read a block that has empty lines.  So we start each block on
 * a new line, end all lines with a newline, and leave out the empty ones.
 */
static BIO *
open_text(const char *text)
{
	StringInfoData tidy;
	BIO			  *bio;

	if (strlen(text) > MAX_PEM_BYTES)
		return NULL;
	initStringInfo(&tidy);
	appendStringInfoChar(&tidy, '\n');
	for (const char *c = text; *c != '\0'; c++)
	{
		bool at_start = tidy.data[tidy.len - 1] == '\n';

		if (!at_start && strncmp(c, BEGIN_MARK, strlen(BEGIN_MARK)) == 0)
			appendStringInfoChar(&tidy, '\n');
		if (IS_HIGHBIT_SET(*c) || (at_start && strchr(" \t\r\n", *c) != NULL))
			continue;
		appendStringInfoChar(&tidy, *c == '\r' ? '\n' : *c);
	}

	bio = BIO_new(BIO_s_mem());
	if (bio != NULL)
	{
		BIO_set_mem_eof_return(bio, 0);
		(void) BIO_write(bio, tidy.data, tidy.len);
	}
	explicit_bzero(tidy.data, tidy.len);
	pfree(tidy.data);
	return bio;
}

/* Returns the text's private key, or NULL if there is none or it needs a passphrase. */
EVP_PKEY *
pem_read_private_key(const char *text)
{
	BIO		 *bio = open_text(text);
	EVP_PKEY *key = bio ? PEM_read_bio_PrivateKey(bio, NULL, no_passphrase, NULL) : NULL;

	BIO_free(bio);
	ERR_clear_error();
	return key;
}

static bool
has_issued_another(X509 *issuer, STACK_OF(X509) * all)
{
	for (int i = 0; i < sk_X509_num(all); i++)
	{
		X509 *other = sk_X509_value(all, i);

		if (X509_cmp(issuer, other) != 0 &&
			X509_NAME_cmp(X509_get_subject_name(issuer), X509_get_issuer_name(other)) ==
				0 &&
			X509_verify(other, X509_get0_pubkey(issuer)) == 1)
			return true;
	}
	return false;
}

/*
 * Scores how likely a certificate is to be the one that the user means.  Matching the
 * private key counts most.  Next comes having issued none of the others, which marks the
 * end of a chain.  Last, for a chain with a gap, comes not being a certificate authority.
 */
static int
rank(X509 *x509, STACK_OF(X509) * all, EVP_PKEY *own)
{
	return 4 * (own != NULL && X509_check_private_key(x509, own) == 1) +
		   2 * !has_issued_another(x509, all) + (X509_check_ca(x509) == 0);
}

/* Returns the certificate with the best rank, or NULL if two different ones share it. */
static X509 *
choose_leaf(STACK_OF(X509) * all, EVP_PKEY *own)
{
	X509 *best = NULL;
	int	  best_rank = -1;
	bool  tied = false;

	for (int i = 0; i < sk_X509_num(all); i++)
	{
		X509 *x509 = sk_X509_value(all, i);
		int	  this_rank = rank(x509, all, own);

		if (this_rank > best_rank)
		{
			best = x509;
			best_rank = this_rank;
			tied = false;
		}
		else if (this_rank == best_rank && X509_cmp(x509, best) != 0)
			tied = true;
	}
	return tied ? NULL : best;
}

/*
 * Counts the certificates by the words of their last lines.  If a certificate's first line
 * is damaged, OpenSSL takes all of it for a comment, and reports no error.
 */
static int
count_certificates(const char *text)
{
	int count = 0;

	while ((text = strstr(text, END_WORDS)) != NULL)
	{
		text += strlen(END_WORDS);
		count += strncmp(text, " REQUEST", strlen(" REQUEST")) != 0;
	}
	return count;
}

/*
 * Finds the leaf certificate, which is the one at the end of the text's chain.  "own" is
 * its private key, or NULL if that is unknown.  Returns NULL, or else what is wrong.
 */
const char *
pem_read_certificate(const char *text, EVP_PKEY *own, X509 **result)
{
	BIO *bio = open_text(text);
	STACK_OF(X509) *all = sk_X509_new_null();
	const char *problem = NULL;
	X509	   *x509;

	*result = NULL;
	ERR_clear_error();
	while (bio != NULL &&
		   (x509 = PEM_read_bio_X509_AUX(bio, NULL, no_passphrase, NULL)) != NULL)
	{
		if (sk_X509_push(all, x509) <= 0)
		{
			X509_free(x509);
			break;
		}
	}

	/* We refuse a text of which a part could not be read, as the leaf may be there. */
	if (bio == NULL)
		problem = "The text is over 64 kB.";
	else if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE ||
			 sk_X509_num(all) < count_certificates(text))
		problem = "A part of the text is damaged or cut short.";
	else if (sk_X509_num(all) <= 0)
		problem = "The text holds no X.509 certificate in PEM form.";
	else if ((*result = choose_leaf(all, own)) == NULL)
		problem = "The text holds several certificates that are not one chain.";
	else
		(void) sk_X509_delete_ptr(all, *result);
	sk_X509_pop_free(all, X509_free);
	BIO_free(bio);
	ERR_clear_error();
	return problem;
}
