//! Whether an image's signatures meet a rule. No service is asked.

use std::{collections::BTreeMap, error, fmt::Display};

use base64::{Engine, prelude::BASE64_STANDARD};
use bpfapp_api::{
    Digest,
    registries::{Contents, Keyless, Rule},
};
use serde_json::{Value, json};
use sigstore_verify::{
    VerificationPolicy, Verifier,
    crypto::VerificationKey,
    trust_root::TrustedRoot,
    types::{
        Artifact, Bundle, DerCertificate, DerPublicKey, Sha256Hash, SignatureBytes,
        SignatureContent,
    },
};

use crate::{Error, Provenance, signatures::Signature};

/// The same key may sign statements of other kinds about an image, which approve nothing.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const PAYLOAD_TYPE: &str = "cosign container image signature";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";

type Outcome<T> = Result<T, Box<dyn error::Error>>;

/// Fails if a key or the trust root cannot be used.
pub fn check_rule(rule: &Rule) -> Result<(), Error> {
    Trusted::of(rule).map(drop)
}

impl Provenance {
    /// Returns who has signed: a key's file, or an identity.
    pub fn verify(&self, rule: &Rule) -> Result<String, Error> {
        let trusted = Trusted::of(rule)?;
        let mut causes = Vec::new();
        for signature in &self.signatures {
            let claim = Claim::read(signature, &[self.digest, self.manifest]);
            match claim.and_then(|claim| trusted.signer_of(&claim)) {
                Ok(signer) => return Ok(signer),
                Err(cause) => causes.push(format!("\n  {cause}")),
            }
        }
        causes.dedup();
        let (image, rule) = (self.digest.to_oci(), &rule.origin);
        Err(Error::new(match &causes[..] {
            [] => format!("{image} is not signed, and {rule} demands that it is"),
            _ => format!("{image} has no signature that {rule} accepts{}", causes.concat()),
        }))
    }
}

/// A signature whose message approves our image, by whoever it may turn out to be.
struct Claim<'a> {
    message: Vec<u8>,
    signature: SignatureBytes,
    evidence: Evidence<'a>,
}

enum Evidence<'a> {
    Bundle(Box<Bundle>, Digest),
    Annotations(&'a BTreeMap<String, String>),
}

impl<'a> Claim<'a> {
    fn read(signature: &'a Signature, digests: &[Digest]) -> Outcome<Self> {
        const OTHER_IMAGE: &str = "one is for another image";
        const OTHER_KIND: &str = "one is an attestation, not a signature";
        match signature {
            Signature::Legacy { payload, annotations } => {
                let critical = &serde_json::from_str::<Value>(payload)?["critical"];
                let named = &critical["image"]["docker-manifest-digest"];
                digests.iter().find(|digest| *named == digest.to_oci()).ok_or(OTHER_IMAGE)?;
                if critical["type"] != PAYLOAD_TYPE {
                    return Err(OTHER_KIND.into());
                }
                let signature = annotations.get("dev.cosignproject.cosign/signature");
                Ok(Self {
                    message: payload.as_bytes().into(),
                    signature: SignatureBytes::from_base64(signature.ok_or("one is empty")?)?,
                    evidence: Evidence::Annotations(annotations),
                })
            }
            Signature::Bundle(text) => {
                let bundle = Bundle::from_json(text)?;
                let SignatureContent::DsseEnvelope(envelope) = &bundle.content else {
                    return Err(OTHER_KIND.into());
                };
                let statement: Value = serde_json::from_slice(envelope.payload.as_bytes())?;
                if envelope.payload_type != STATEMENT_TYPE
                    || statement["predicateType"] != SIGNATURE_PREDICATE
                {
                    return Err(OTHER_KIND.into());
                }
                let named = &statement["subject"][0]["digest"]["sha256"];
                let digest =
                    digests.iter().find(|it| *named == it.to_string()).ok_or(OTHER_IMAGE)?;
                Ok(Self {
                    message: envelope.pae(),
                    signature: envelope.signature.sig.clone(),
                    evidence: Evidence::Bundle(bundle.into(), *digest),
                })
            }
        }
    }
}

struct Trusted<'a> {
    keys: Vec<(&'a Contents, VerificationKey)>,
    keyless: Option<(&'a Keyless, Verifier, VerificationPolicy)>,
}

impl<'a> Trusted<'a> {
    fn of(rule: &'a Rule) -> Result<Self, Error> {
        let unusable = |file: &Contents, what: &str, error: &dyn Display| {
            Error::new(format!("{}: {} is not {what}: {error}", rule.origin, file.path.display()))
        };
        let key = |file: &'a Contents| {
            let key = public_key(&file.text).map_err(|it| unusable(file, "a public key", &it))?;
            Ok((file, key))
        };
        let keyless = |keyless: &'a Keyless| {
            let (verifier, policy) = authority(keyless)
                .map_err(|it| unusable(&keyless.trust_root, "a Sigstore trust root", &it))?;
            Ok((keyless, verifier, policy))
        };
        Ok(Self {
            keys: rule.keys.iter().map(key).collect::<Result<_, _>>()?,
            keyless: rule.keyless.as_ref().map(keyless).transpose()?,
        })
    }

    fn signer_of(&self, claim: &Claim<'_>) -> Outcome<String> {
        let fits = |key: &VerificationKey| key.verify(&claim.message, &claim.signature).is_ok();
        if let Some((file, _)) = self.keys.iter().find(|(_, key)| fits(key)) {
            return Ok(file.path.display().to_string());
        }
        let (keyless, verifier, policy) = self.keyless.as_ref().ok_or("one is by another key")?;
        let verified = match &claim.evidence {
            Evidence::Bundle(bundle, digest) => {
                verifier.verify(Sha256Hash::from_hex(&digest.to_string())?, bundle, policy)?
            }
            Evidence::Annotations(annotations) => {
                let bundle = legacy_bundle(claim, annotations)?;
                verifier.verify(Artifact::from(&claim.message), &bundle, policy)?
            }
        };
        match verified.identity().map(|identity| identity.as_str()) {
            Some(identity) if keyless.accepts(identity) => Ok(identity.into()),
            other => Err(format!("one is by {:?}", other.unwrap_or_default()).into()),
        }
    }
}

fn public_key(pem: &str) -> Outcome<VerificationKey> {
    Ok(VerificationKey::from_spki(&DerPublicKey::from_pem(pem)?)?)
}

/// A signature must be in the kinds of log that the trust root has.
fn authority(keyless: &Keyless) -> Outcome<(Verifier, VerificationPolicy)> {
    let root = TrustedRoot::from_json(&keyless.trust_root.text)?;
    if root.certificate_authorities.is_empty() {
        return Err("it names no certificate authority".into());
    }
    let mut policy = VerificationPolicy::any_identity().require_issuer(&keyless.issuer);
    if root.tlogs.is_empty() {
        policy = policy.skip_tlog_unsafe();
    }
    if root.ctlogs.is_empty() {
        policy = policy.skip_sct();
    }
    Ok((Verifier::new(&root)?, policy))
}

/// The same evidence as a bundle, which is all that the verifier reads.
fn legacy_bundle(claim: &Claim<'_>, annotations: &BTreeMap<String, String>) -> Outcome<Bundle> {
    let annotation = |name| annotations.get(&format!("dev.sigstore.cosign/{name}"));
    let document = |name| annotation(name).map(|it| serde_json::from_str::<Value>(it)).transpose();
    let certificate = annotation("certificate").filter(|pem| !pem.is_empty());
    let certificate = DerCertificate::from_pem(certificate.ok_or("one is by another key")?)?;
    let entry = document("bundle")?.as_ref().map(log_entry).transpose()?;
    let timestamp = document("rfc3161timestamp")?
        .map(|it| json!({ "signedTimestamp": it["SignedRFC3161Timestamp"] }));
    // Only 0.1 takes a log's promise for proof, and it takes nothing less.
    let version = if entry.is_some() { "0.1" } else { "0.2" };
    Ok(serde_json::from_value(json!({
        "mediaType": format!("application/vnd.dev.sigstore.bundle+json;version={version}"),
        "messageSignature": { "signature": claim.signature },
        "verificationMaterial": {
            "x509CertificateChain": { "certificates": [{ "rawBytes": certificate }] },
            "tlogEntries": Vec::from_iter(entry),
            "timestampVerificationData": { "rfc3161Timestamps": Vec::from_iter(timestamp) },
        },
    }))?)
}

fn log_entry(promise: &Value) -> Outcome<Value> {
    let entry = &promise["Payload"];
    let text = |key| entry[key].as_str().unwrap_or_default();
    let body: Value = serde_json::from_slice(&BASE64_STANDARD.decode(text("body"))?)?;
    Ok(json!({
        "logIndex": entry["logIndex"].to_string(),
        "logId": { "keyId": BASE64_STANDARD.encode(hex::decode(text("logID"))?) },
        "kindVersion": { "kind": body["kind"], "version": body["apiVersion"] },
        "integratedTime": entry["integratedTime"].to_string(),
        "inclusionPromise": { "signedEntryTimestamp": promise["SignedEntryTimestamp"] },
        "canonicalizedBody": entry["body"],
    }))
}
