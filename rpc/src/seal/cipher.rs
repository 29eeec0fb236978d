//! The messages of one channel in one direction, sealed as Noise's transport phase does.
//!
//! The nonce is the message's number, which is never sent. So a message that is replayed, or that
//! follows a gap, fails like one that was changed. snow has this too, but only with a copy, and for
//! under 64 KiB.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{AeadInOut, KeyInit, Nonce};

use crate::{Error, ErrorKind};

pub(crate) const TAG_LENGTH: usize = 16;
pub(crate) type Tag = [u8; TAG_LENGTH];

/// No message is over 1 MiB, so no key seals more than 64 GiB: a fifth of what TLS 1.3 allows.
const MESSAGES_PER_KEY: u64 = 1 << 16;

/// Both directions of a channel.
pub(crate) struct Ciphers {
    pub sending: Cipher,
    pub receiving: Cipher,
}

pub(crate) struct Cipher {
    /// Boxed, since it takes about a kilobyte.
    key: Box<Aes256Gcm>,
    /// The number of the next message.
    next: u64,
}

impl Cipher {
    pub(super) fn new(key: [u8; 32]) -> Self {
        Self { key: Box::new(Aes256Gcm::new(&key.into())), next: 0 }
    }

    /// Encrypts the next message in place.
    pub fn seal(&mut self, message: &mut [u8]) -> Tag {
        let tag = self.encrypt(self.next, message);
        self.advance();
        tag
    }

    /// Decrypts the next message in place.
    pub fn open(&mut self, message: &mut [u8], tag: &Tag) -> Result<(), Error> {
        let opened =
            self.key.decrypt_inout_detached(&nonce(self.next), &[], message.into(), tag.into());
        self.advance();
        opened.map_err(|_| broken())
    }

    /// The same for a message that ends in its tag. Returns the part before that.
    #[inline]
    pub fn open_tagged<'m>(&mut self, sealed: &'m mut [u8]) -> Result<&'m [u8], Error> {
        let (message, tag) = sealed.split_last_chunk_mut().ok_or_else(broken)?;
        self.open(message, tag)?;
        Ok(message)
    }

    /// Passes over the messages before `number`, which were sealed but never sent.
    pub fn skip_to(&mut self, number: u64) {
        while self.next < number {
            self.advance();
        }
    }

    #[inline]
    fn encrypt(&self, number: u64, message: &mut [u8]) -> Tag {
        let tag = self.key.encrypt_inout_detached(&nonce(number), &[], message.into());
        tag.expect("a message is far below the 64 GiB that AES-GCM takes").into()
    }

    #[inline]
    fn advance(&mut self) {
        self.next += 1;
        if self.next.is_multiple_of(MESSAGES_PER_KEY) {
            self.rekey();
        }
    }

    /// Noise's `REKEY`.
    #[cold]
    fn rekey(&mut self) {
        let mut key = [0; 32];
        self.encrypt(u64::MAX, &mut key);
        *self.key = Aes256Gcm::new(&key.into());
    }
}

#[inline]
fn nonce(number: u64) -> Nonce<Aes256Gcm> {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&number.to_be_bytes());
    bytes.into()
}

#[cold]
pub(crate) fn broken() -> Error {
    let text = "a sealed message was changed, replayed, dropped or reordered on its way";
    Error::new(ErrorKind::SealBroken, text)
        .advice("look for a proxy, a faulty card or an intruder between the two hosts")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sending end of a connection of snow's, and a cipher with the same key.
    fn beside_snow() -> (snow::TransportState, Cipher) {
        let builder = || snow::Builder::new("Noise_NN_25519_AESGCM_SHA256".parse().unwrap());
        let mut initiator = builder().build_initiator().unwrap();
        let mut responder = builder().build_responder().unwrap();
        let mut message = [0; 100];
        let length = initiator.write_message(&[], &mut message).unwrap();
        responder.read_message(&message[..length], &mut []).unwrap();
        let length = responder.write_message(&[], &mut message).unwrap();
        initiator.read_message(&message[..length], &mut []).unwrap();
        let (key, _) = responder.dangerously_get_raw_split();
        (initiator.into_transport_mode().unwrap(), Cipher::new(key))
    }

    #[test]
    fn messages_are_those_of_noise_with_a_new_key_every_65536() {
        let (mut snow, mut cipher) = beside_snow();
        for number in 0..2 * 65_536 + 2_u32 {
            if number > 0 && number.is_multiple_of(65_536) {
                snow.rekey_outgoing();
            }
            let mut sealed = [0; 4 + TAG_LENGTH];
            snow.write_message(&number.to_le_bytes(), &mut sealed).unwrap();
            if number % 1000 < 2 || number % 65_536 < 2 {
                cipher.skip_to(number.into());
                assert_eq!(cipher.open_tagged(&mut sealed).unwrap(), number.to_le_bytes());
            }
        }
    }

    #[test]
    fn only_the_next_message_opens_and_only_unchanged() {
        let mut sender = Cipher::new([1; 32]);
        let [first, second] = [*b"first", *b"other"].map(|mut text| {
            let tag = sender.seal(&mut text);
            [&text[..], &tag].concat()
        });
        let opens = |messages: &[&[u8]]| {
            let mut receiver = Cipher::new([1; 32]);
            messages.iter().all(|message| receiver.open_tagged(&mut message.to_vec()).is_ok())
        };
        assert!(opens(&[&first, &second]));
        assert!(!opens(&[&first, &first]));
        assert!(!opens(&[&second]));
        for place in 0..first.len() {
            let mut changed = first.clone();
            changed[place] ^= 1;
            assert!(!opens(&[&changed]) && !opens(&[&first[..place]]));
        }
    }
}
