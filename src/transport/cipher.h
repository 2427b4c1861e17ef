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

extern void	 cipher_random(uint8 *bytes, size_t length);
extern void	 cipher_digest(Bytes text, uint8 *digest);
extern void	 cipher_derive(const uint8 *key, Bytes salt, bool from_initiator,
						   FrameKeys *keys);
extern void	 cipher_encrypt(const FrameKeys *keys, Bytes header, StringInfo payload);
extern bool	 cipher_decrypt(const FrameKeys *keys, Bytes header, Bytes *payload);
extern Bytes cipher_tag_answer(const FrameKeys *keys, Bytes covered);
extern bool	 cipher_check_answer(const FrameKeys *keys, const Answer *answer);

#endif
