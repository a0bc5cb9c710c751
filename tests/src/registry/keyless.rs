//! Keyless signing by the real cosign, against stand-ins for Sigstore's three services.

use std::{fs, time::SystemTime};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use super::{
    Authority, Format, Reply, Request, Server,
    cosign::{LEGACY, cosign, made},
    digest, output_of, temporary,
};

pub const ISSUER: &str = "https://issuer.example.com";
const URL: &str = "http://127.0.0.1:5555";
const SINCE: &str = "start-time=2020-01-01T00:00:00Z";

/// A certificate authority, a timestamp authority and a log.
pub struct Sigstore {
    keys: Keys,
    _server: Server,
}

#[derive(Clone)]
struct Keys {
    root: Authority,
    timestamps: Authority,
    log: Authority,
}

impl Sigstore {
    pub fn start() -> Self {
        let root = Authority::root();
        let timestamps =
            root.issue("extendedKeyUsage=critical,timeStamping\nkeyUsage=digitalSignature");
        let keys = Keys { root, timestamps, log: Authority::root() };
        let served = keys.clone();
        let answer = move |request: &Request| match &*request.target {
            "/timestamp" => served.timestamp(request),
            "/api/v1/log/entries" => served.log_entry(request),
            _ => served.certificate(request),
        };
        Self { keys, _server: Server::start(URL.trim_start_matches("http://"), answer) }
    }

    /// The path of a trust root that has the log or, without `log`, the timestamp authority.
    pub fn trust_root(&self, log: bool) -> String {
        let Keys { root, timestamps, .. } = &self.keys;
        let chain = [&timestamps.certificate, &root.certificate].map(|it| fs::read(it).unwrap());
        let witness = match log {
            true => {
                format!("--rekor=public-key={}", temporary(self.keys.log.public_key()).display())
            }
            false => format!("--tsa=certificate-chain={}", temporary(chain.concat()).display()),
        };
        let authority = format!("--fulcio=certificate-chain={}", root.certificate.display());
        made("trusted-root", &format!("{authority},url={URL},{SINCE} {witness},url={URL},{SINCE}"))
    }

    /// With `log`, the signature goes into the log; without, it gets a timestamp.
    pub fn sign(&self, image: &str, email: &str, format: Format, log: bool) {
        let claims = json!({ "iss": ISSUER, "sub": email, "email": email, "email_verified": true });
        let token = [json!({ "alg": "RS256" }), claims, json!("unchecked")];
        let token = token.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let service = format!("api-version=1,{SINCE},operator=test");
        let options = match (format, log) {
            (Format::Bundle, _) => {
                let services = format!(
                    "--fulcio=url={URL},{service} --oidc-provider=url={URL},{service} \
                     --tsa=url={URL}/timestamp,{service} --tsa-config=ANY"
                );
                format!(
                    "--signing-config {} --trusted-root {}",
                    made("signing-config", &services),
                    self.trust_root(false)
                )
            }
            (Format::Legacy, log) => {
                let witness = match log {
                    true => format!("--rekor-url {URL}"),
                    false => format!("--tlog-upload=false --timestamp-server-url {URL}/timestamp"),
                };
                let root = made("trusted-root", "");
                format!(
                    "{LEGACY} --fulcio-url {URL} --insecure-skip-verify --trusted-root {root} {witness}"
                )
            }
        };
        cosign(&format!("sign -y --identity-token {token} {options} {image}"));
    }
}

impl Keys {
    fn certificate(&self, request: &Request) -> Reply {
        let claims = request.header("authorization").split('.').nth(1).unwrap();
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).unwrap()).unwrap();
        let extensions = format!(
            "subjectAltName=critical,email:{}\nextendedKeyUsage=codeSigning\nkeyUsage=digitalSignature\n\
             1.3.6.1.4.1.57264.1.8=ASN1:UTF8String:{ISSUER}",
            claims["email"].as_str().unwrap()
        );
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let root = fs::read(&self.root.certificate).unwrap();
        if let Some(key) = body["publicKeyRequest"]["publicKey"]["content"].as_str() {
            let chain = [self.root.certify(key.as_bytes(), &extensions), root];
            let chain = json!({ "certificates": chain.map(|pem| String::from_utf8(pem).unwrap()) });
            return Reply::new(
                200,
                json!({ "signedCertificateEmbeddedSct": { "chain": chain } }).to_string(),
            );
        }
        let key = BASE64_STANDARD.decode(body["publicKey"]["content"].as_str().unwrap()).unwrap();
        Reply::new(201, [self.root.certify(&key, &extensions), root].concat())
    }

    fn timestamp(&self, request: &Request) -> Reply {
        let config = format!(
            "[tsa]\ndefault_tsa = a\n[a]\nserial = {}\nsigner_digest = sha256\n\
             default_policy = 1.2.3.4\ndigests = sha256\ness_cert_id_alg = sha256",
            temporary("01").display()
        );
        let [config, query, certificate, key] = [
            &temporary(config),
            &temporary(&request.body),
            &self.timestamps.certificate,
            &self.timestamps.key,
        ]
        .map(|path| path.display().to_string());
        let reply = format!(
            "ts -reply -config {config} -queryfile {query} -signer {certificate} -inkey {key} -out {{}}"
        );
        Reply::new(201, output_of("openssl", &reply))
            .with("content-type", "application/timestamp-reply")
    }

    fn log_entry(&self, request: &Request) -> Reply {
        let key = self.log.key.display();
        let id = digest(&output_of(
            "openssl",
            &format!("pkey -in {key} -pubout -outform DER -out {{}}"),
        ));
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        // With its keys in order, which is the canonical form.
        let mut entry = json!({
            "body": BASE64_STANDARD.encode(body.to_string()),
            "integratedTime": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(),
            "logID": id.trim_start_matches("sha256:"),
            "logIndex": 7,
        });
        let promise = BASE64_STANDARD.encode(self.log.sign(entry.to_string().as_bytes()));
        entry["verification"] = json!({ "signedEntryTimestamp": promise });
        Reply::new(201, json!({ "0": entry }).to_string()).with("content-type", "application/json")
    }
}
