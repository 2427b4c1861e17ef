/*
 * cipher.h
 *	  Protects one frame and its answer with a dialog's key.
 */
#ifndef BROKER_CIPHER_H
#define BROKER_CIPHER_H

#include "transport/wire.h"

#define DIGEST_BYTES 32

typedef struct FrameKeys
{
	uint8 cipher[KEY_BYTES];
	uint8 answer[KEY_BYTES];
	uint8 nonce[12];
} FrameKeys;

extern void cipher_random(uint8 *bytes, size_t length);
extern void cipher_digest(Bytes text, uint8 *digest);
extern void cipher_derive(const uint8 *key, Bytes salt, bool from_initiator,
						  FrameKeys *keys);
extern void cipher_derive_for_storage(const uint8 *key, Bytes salt, FrameKeys *keys);
extern void cipher_encrypt(const FrameKeys *keys, Bytes header, StringInfo payload);
extern bool cipher_decrypt(const FrameKeys *keys, Bytes header, Bytes *payload);
extern void cipher_seal_answer(const FrameKeys *keys, Answer *answer);
extern bool cipher_open_answer(const FrameKeys *keys, Answer *answer);

#endif
