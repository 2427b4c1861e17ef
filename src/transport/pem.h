/*
 * pem.h
 *	  Finds a certificate or a private key in the text of a PEM file.
 */
#ifndef BROKER_PEM_H
#define BROKER_PEM_H

#include <openssl/x509.h>

#define MAX_PEM_BYTES 65536

extern EVP_PKEY	  *pem_read_private_key(const char *text);
extern const char *pem_read_certificate(const char *text, EVP_PKEY *own, X509 **result);

#endif
