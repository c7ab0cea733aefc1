//! Encrypts a subscription's terms, which hold its signing secret and its URL, so that the database
//! or a backup of it is not enough to forge a delivery.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

/// Before the base64 of the nonce and the ciphertext. Format 1 is JSON in the clear.
const FORMAT: &str = "v2.";
const MIN_KEY: usize = 32;

/// The keys. There is at least one, and the first encrypts.
pub(super) struct Vault(Vec<LessSafeKey>);

/// Refuses settings that give no usable key. `database` is the SQLite file, if that is the storage.
pub(super) fn check_keys(keys: &[Vec<u8>], database: Option<&Path>) -> Result<(), String> {
    if keys.iter().any(|key| key.len() < MIN_KEY) || (keys.is_empty() && database.is_none()) {
        return Err(format!(
            "webhook secrets are stored encrypted; give `webhooks.encryption_keys` a key of at \
             least {MIN_KEY} random bytes, the same on every replica"
        ));
    }
    Ok(())
}

impl Vault {
    /// The given keys, then the one beside the SQLite file. That one is made if there is no other.
    pub(super) fn load(keys: &[Vec<u8>], database: Option<&Path>) -> Result<Self, String> {
        check_keys(keys, database)?;
        let mut keys = keys.to_vec();
        if let Some(path) = database.map(|database| database.with_added_extension("key")) {
            let failed = |cause| format!("cannot use the key in {}: {cause}", path.display());
            if keys.is_empty() && !path.exists() {
                create_key_file(&path).map_err(failed)?;
            }
            if path.exists() {
                keys.push(fs::read(&path).map_err(failed)?.trim_ascii().to_vec());
            }
        }
        let derive = |key: &Vec<u8>| {
            let key =
                Sha256::new_with_prefix("mcp-extend webhook terms").chain_update(key).finalize();
            LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).expect("it has 256 bits"))
        };
        Ok(Self(keys.iter().map(derive).collect()))
    }

    /// The result opens only under the same `id`, so it cannot be moved to another row.
    pub(super) fn encrypt(&self, id: &str, terms: &[u8]) -> String {
        let (nonce, mut text) = (rand::random::<[u8; NONCE_LEN]>(), terms.to_vec());
        self.0[0]
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(id), &mut text)
            .expect("terms are far below the cipher's limit");
        format!("{FORMAT}{}", BASE64_STANDARD.encode([&nonce[..], &text].concat()))
    }

    pub(super) fn decrypt(&self, id: &str, stored: &str) -> Result<Vec<u8>, String> {
        if stored.starts_with('{') {
            return Ok(stored.into());
        }
        self.0.iter().find_map(|key| open(key, id, stored)).ok_or_else(|| {
            format!(
                "no key decrypts the webhook subscription {id}; restore the `.key` file, add the old \
                 key to `webhooks.encryption_keys`, or delete the row from `mcp_event_webhooks`"
            )
        })
    }

    /// `stored` under the first key, or `None` if it is that already.
    pub(super) fn reencrypt(&self, id: &str, stored: &str) -> Result<Option<String>, String> {
        if open(&self.0[0], id, stored).is_some() {
            return Ok(None);
        }
        Ok(Some(self.encrypt(id, &self.decrypt(id, stored)?)))
    }
}

fn open(key: &LessSafeKey, id: &str, stored: &str) -> Option<Vec<u8>> {
    let mut bytes = BASE64_STANDARD.decode(stored.strip_prefix(FORMAT)?).ok()?;
    let (nonce, text) = bytes.split_first_chunk_mut()?;
    let terms =
        key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(id), text).ok()?;
    Some(terms.to_vec())
}

/// The file is whole and on disk before anything is encrypted with it.
fn create_key_file(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // A temporary file is made for its owner alone.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", hex::encode(rand::random::<[u8; MIN_KEY]>()))?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    #[cfg(unix)]
    fs::File::open(folder)?.sync_all()?;
    Ok(())
}
