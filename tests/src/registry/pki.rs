//! Keys and certificates, made with `openssl`.

use std::path::PathBuf;

use super::{output_of, temporary};

/// A certificate and its private key, as PEM files.
#[derive(Clone)]
pub struct Authority {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn root() -> Self {
        let key = new_key();
        let request = format!(
            "req -x509 -key {} -subj /CN=root -addext keyUsage=critical,keyCertSign -out {{}}",
            key.display()
        );
        Self { certificate: temporary(output_of("openssl", &request)), key }
    }

    /// A certificate for a new key. `extensions` are lines of openssl's configuration.
    pub fn issue(&self, extensions: &str) -> Self {
        let key = new_key();
        let issued = Self { certificate: PathBuf::new(), key };
        Self { certificate: temporary(self.certify(&issued.public_key(), extensions)), ..issued }
    }

    pub fn certify(&self, public_key: &[u8], extensions: &str) -> Vec<u8> {
        let [ca, key, public, extensions] =
            [&self.certificate, &self.key, &temporary(public_key), &temporary(extensions)]
                .map(|path| path.display().to_string());
        let arguments = format!(
            "x509 -new -CA {ca} -CAkey {key} -force_pubkey {public} -extfile {extensions} \
             -subj /CN=leaf -days 1 -out {{}}"
        );
        output_of("openssl", &arguments)
    }

    pub fn public_key(&self) -> Vec<u8> {
        output_of("openssl", &format!("pkey -in {} -pubout -out {{}}", self.key.display()))
    }

    /// ECDSA with SHA-256, in DER.
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let (key, message) = (self.key.display(), temporary(message));
        output_of("openssl", &format!("dgst -sha256 -sign {key} -out {{}} {}", message.display()))
    }
}

fn new_key() -> PathBuf {
    temporary(output_of(
        "openssl",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {}",
    ))
}
