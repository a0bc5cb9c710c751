//! One repository, by the distribution API. What is read is checked against its digest.

use std::{
    io::Read,
    time::{Duration, SystemTime},
};

use bpfapp_api::{Digest, Reference, registries::Registries};
use serde_json::Value;
use ureq::http::{Method, StatusCode, header};
use url::{Url, form_urlencoded};

use crate::{
    Credentials, Error,
    oci::{self, Descriptor, Manifest},
    transport::{Request, Response, Transport, header_text, is_from, location},
};

pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Client<'a> {
    pub(crate) image: Reference,
    transport: Transport,
    /// `/v2/REPOSITORY/`.
    base: Url,
    credentials: Option<Credentials>,
    /// Our answer to the last challenge.
    authorization: Option<String>,
    progress: &'a dyn Fn(u64, u64),
    /// How many bytes of the layers have come, and of how many. Until they are known, both are 0.
    pub(crate) layers: (u64, u64),
}

impl<'a> Client<'a> {
    /// Whenever anything arrives, `progress` is told how many bytes of the layers have, and of how many.
    pub fn connect(
        image: &Reference,
        registries: &Registries,
        credentials: Option<Credentials>,
        progress: &'a dyn Fn(u64, u64),
    ) -> Result<Self, Error> {
        let transport = Transport::new(&image.registry, &registries.access)?;
        let base = transport.root()?.join(&format!("{}/", image.repository)).map_err(Error::new)?;
        Ok(Self {
            image: image.clone(),
            transport,
            base,
            credentials,
            authorization: None,
            progress,
            layers: (0, 0),
        })
    }

    /// `version` is a tag or a digest. `None` if the registry does not have it.
    pub(crate) fn manifest(&mut self, version: &str) -> Result<Option<(Digest, Manifest)>, Error> {
        let Some(response) = self.get(&format!("manifests/{version}"))? else { return Ok(None) };
        let stated = header_text(&response, "docker-content-digest").unwrap_or_default();
        let expected = Digest::from_oci(version).or(Digest::from_oci(stated)).ok();
        let bytes = read(response, "a manifest", MAX_DOCUMENT_BYTES, &mut |_| {})?;
        let digest = check("a manifest", &bytes, expected)?;
        Ok(Some((digest, oci::parse("manifest", &bytes)?)))
    }

    /// `None` if the registry has no referrers API.
    pub(crate) fn referrers(&mut self, digest: Digest) -> Result<Option<Manifest>, Error> {
        let response =
            self.send(&Request::get(self.url(&format!("referrers/{}", digest.to_oci()))?))?;
        // Those that lack it do not all say 404.
        if matches!(response.status().as_u16(), 400..429 | 501) {
            return Ok(None);
        }
        let bytes = read(self.succeeded(response)?, "an index", MAX_DOCUMENT_BYTES, &mut |_| {})?;
        Ok(oci::parse("index", &bytes).ok())
    }

    /// The caller has checked the size.
    pub(crate) fn blob(&mut self, blob: &Descriptor) -> Result<Vec<u8>, Error> {
        let digest = blob.digest()?;
        let response = self.get(&format!("blobs/{}", digest.to_oci()))?;
        let response = response.ok_or_else(|| self.lacks(&digest.to_oci()))?;
        let bytes = read(response, "a blob", blob.size, &mut |more| {
            let (received, size) = &mut self.layers;
            *received = (*received + more).min(*size);
            (self.progress)(*received, *size);
        })?;
        check("a blob", &bytes, Some(digest)).map(|_| bytes)
    }

    pub(crate) fn put_blob(&mut self, media_type: &str, bytes: &[u8]) -> Result<Descriptor, Error> {
        const BYTES: &str = "application/octet-stream";
        let blob = Descriptor::of(media_type, bytes);
        let uploads = self.url("blobs/uploads/")?;
        let mut url =
            location(&self.write(Method::POST, uploads.clone(), (BYTES, &[]))?, &uploads)?;
        url.query_pairs_mut().append_pair("digest", &blob.digest);
        self.write(Method::PUT, url, (BYTES, bytes)).map(|_| blob)
    }

    /// With no `tag`, it can be had only by its digest.
    pub(crate) fn put_manifest(
        &mut self,
        tag: Option<&str>,
        manifest: &Manifest,
    ) -> Result<Descriptor, Error> {
        let bytes = serde_json::to_vec(manifest).map_err(Error::new)?;
        let descriptor = Descriptor::of(&manifest.media_type, &bytes);
        let url = self.url(&format!("manifests/{}", tag.unwrap_or(&descriptor.digest)))?;
        self.write(Method::PUT, url, (&manifest.media_type, &bytes)).map(|_| descriptor)
    }

    pub(crate) fn lacks(&self, what: &str) -> Error {
        let Reference { registry, repository, .. } = &self.image;
        Error::new(format!("{registry} has no {what} in {repository}"))
    }

    fn url(&self, path: &str) -> Result<Url, Error> {
        self.base.join(path).map_err(Error::new)
    }

    fn get(&mut self, path: &str) -> Result<Option<Response>, Error> {
        let response = self.send(&Request::get(self.url(path)?))?;
        let is_there = response.status() != StatusCode::NOT_FOUND;
        is_there.then(|| self.succeeded(response)).transpose()
    }

    fn write(&mut self, method: Method, url: Url, body: (&str, &[u8])) -> Result<Response, Error> {
        let response = self.send(&Request { method, url, body: Some(body) })?;
        self.succeeded(response)
    }

    /// Answers a challenge, and then asks again.
    fn send(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        if request.url.origin() != self.base.origin() {
            return self.transport.send(request, None);
        }
        let response = self.transport.send(request, self.authorization.as_deref())?;
        (self.progress)(self.layers.0, self.layers.1);
        // A host that the registry has redirected us to gets no login.
        let challenge = header_text(&response, header::WWW_AUTHENTICATE).filter(|_| {
            response.status() == StatusCode::UNAUTHORIZED && is_from(&response, &self.base)
        });
        let Some(answer) = challenge.map(|it| self.answer(it)).transpose()?.flatten() else {
            return Ok(response);
        };
        self.authorization = Some(answer);
        self.transport.send(request, self.authorization.as_deref())
    }

    fn answer(&self, challenges: &str) -> Result<Option<String>, Error> {
        let challenges = http_auth::parse_challenges(challenges).unwrap_or_default();
        let basic = self.credentials.as_ref().map(|login| format!("Basic {}", login.encoded()));
        let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(basic);
        };
        let parameter = |name: &str| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let mut realm = realm.ok_or_else(|| Error::new("the registry names no token service"))?;
        let scope =
            parameter("scope").unwrap_or(format!("repository:{}:pull", self.image.repository));
        let service = parameter("service");
        let scopes = scope.split(' ').map(|scope| ("scope", scope));
        let asked = scopes.chain(service.as_deref().map(|service| ("service", service)));

        let response = match self.credentials.as_ref().map(|login| &*login.identity_token) {
            Some(token) if !token.is_empty() => {
                let grant = [
                    ("grant_type", "refresh_token"),
                    ("client_id", "bpfapp"),
                    ("refresh_token", token),
                ];
                let mut form = form_urlencoded::Serializer::new(String::new());
                let form = form.extend_pairs(asked.chain(grant)).finish();
                let body = Some(("application/x-www-form-urlencoded", form.as_bytes()));
                self.transport.send(&Request { method: Method::POST, url: realm, body }, None)?
            }
            _ => {
                realm.query_pairs_mut().extend_pairs(asked);
                self.transport.send(&Request::get(realm), basic.as_deref())?
            }
        };
        let granted = json(self.succeeded(response)?);
        let mut tokens =
            ["token", "access_token"].into_iter().filter_map(|key| granted[key].as_str());
        let token = tokens.find(|token| !token.is_empty());
        let token = token.ok_or_else(|| Error::new("the token service gave no token"))?;
        Ok(Some(format!("Bearer {token}")))
    }

    fn succeeded(&self, response: Response) -> Result<Response, Error> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = header_text(&response, header::RETRY_AFTER).and_then(delay);
        let mut said =
            json(response)["errors"][0]["message"].as_str().unwrap_or_default().to_owned();
        let token =
            self.authorization.iter().filter_map(|value| Some(value.split_once(' ')?.1.into()));
        let secrets = token.chain(self.credentials.iter().flat_map(Credentials::secrets));
        for secret in secrets.filter(|secret| !secret.is_empty()) {
            said = said.replace(&secret, "…");
        }
        let said = if said.is_empty() { said } else { format!(": {said:?}") };
        let remedy = match (status.as_u16(), &self.credentials) {
            (401 | 403, Some(login)) => {
                format!("\n  check the name, and the login in {}", login.file.display())
            }
            (401 | 403, None) => "\n  check the name; no auth.json has a login for it".into(),
            _ => String::new(),
        };
        let error = Error::new(format!("{} answers {status}{said}{remedy}", self.image.registry));
        let is_transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        Err(Error { is_transient, retry_after, ..error })
    }
}

/// `Retry-After` is a number of seconds or a date.
fn delay(text: &str) -> Option<Duration> {
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let delay = text.parse().ok().map(Duration::from_secs).or_else(until_date);
    delay.map(|delay| delay.min(LONGEST_RETRY_AFTER))
}

/// `null` unless the body is JSON.
fn json(response: Response) -> Value {
    let bytes = read(response, "an answer", MAX_DOCUMENT_BYTES, &mut |_| {}).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

fn read(
    response: Response,
    what: &str,
    limit: u64,
    received: &mut dyn FnMut(u64),
) -> Result<Vec<u8>, Error> {
    let (mut body, mut bytes, mut part) =
        (response.into_body().into_reader(), Vec::new(), vec![0; 64 << 10]);
    while bytes.len() as u64 <= limit {
        let count = body
            .read(&mut part)
            .map_err(|error| Error::transient(format!("{what} was cut off: {error}")))?;
        if count == 0 {
            return Ok(bytes);
        }
        bytes.extend(&part[..count]);
        received(count as u64);
    }
    Err(Error::new(format!("{what} is larger than the {limit} bytes that it may have")))
}

fn check(what: &str, bytes: &[u8], expected: Option<Digest>) -> Result<Digest, Error> {
    let digest = Digest::of(bytes);
    match expected.filter(|expected| *expected != digest) {
        Some(expected) => {
            Err(Error::transient(format!("{what} does not match its digest {}", expected.to_oci())))
        }
        None => Ok(digest),
    }
}
