//! Passwords and tokens.

use std::io;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use intaked_engine::report::hex;
use sha2::{Digest, Sha256};

pub const MAX_NAME_BYTES: usize = 128;

/// With Argon2id, a new salt, and the crate's default cost.
pub fn hash_password(password: &str) -> io::Result<String> {
    Ok(Argon2::default().hash_password(password.as_bytes()).map_err(io::Error::other)?.to_string())
}

/// Takes as long without a `hash` as with one, so that the time does not tell which names exist.
pub fn is_password(password: &str, hash: Option<&str>) -> bool {
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = std::hint::black_box(hash_password(password));
            false
        }
    }
}

pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(hex(&bytes))
}

pub fn sha256(text: &str) -> String {
    hex(&Sha256::digest(text))
}
