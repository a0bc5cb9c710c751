//! HTTP, with the rules on when TLS may be left out. They hold after every redirect too.

use std::{collections::BTreeMap, time::Duration};

use bpfapp_api::{Registry, registries::Access};
use ureq::{
    Agent, Body, Proxy, ResponseExt,
    http::{self, Method, header},
    tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem},
};
use url::{Position, Url};

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 8;

pub type Response = http::Response<Body>;

pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    /// A media type and the bytes.
    pub body: Option<(&'a str, &'a [u8])>,
}

impl Request<'_> {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, body: None }
    }
}

pub struct Transport {
    agent: Agent,
    registry: Registry,
    access: BTreeMap<Registry, Access>,
}

impl Transport {
    pub fn new(registry: &Registry, access: &BTreeMap<Registry, Access>) -> Result<Self, Error> {
        let system = rustls_native_certs::load_native_certs().certs;
        let mut roots =
            Vec::from_iter(system.iter().map(|der| Certificate::from_der(der).to_owned()));
        if let Some(ca) = access.get(registry).and_then(|access| access.ca.as_ref()) {
            let known = roots.len();
            roots.extend(parse_pem(ca.text.as_bytes()).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            }));
            if roots.len() == known {
                return Err(Error::new(format!("{} holds no PEM certificate", ca.path.display())));
            }
        }
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).build())
            .user_agent(concat!("bpfapp/", env!("CARGO_PKG_VERSION")))
            .accept(crate::oci::ACCEPTED.join(", ") + ", */*;q=0.1")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .timeout_per_write(Some(SILENCE_TIMEOUT))
            .build();
        Ok(Self { agent: config.into(), registry: registry.clone(), access: access.clone() })
    }

    /// The registry's root: HTTPS, unless it may do without and does not speak it.
    pub fn root(&self) -> Result<Url, Error> {
        let root = |scheme| {
            Url::parse(&format!("{scheme}://{}/v2/", self.registry.address())).map_err(Error::new)
        };
        let secure = Request::get(root("https")?);
        if !self.may_be_plain(&root("http")?) {
            return Ok(secure.url);
        }
        match self.send_once(&secure, None) {
            Ok(_) => Ok(secure.url),
            Err(error)
                if is_about_certificate(&error) || matches!(error, ureq::Error::Timeout(_)) =>
            {
                Err(self.unreachable(&secure.url, &error))
            }
            Err(_) => root("http"),
        }
    }

    /// `authorization` goes no further than the first host.
    pub fn send(
        &self,
        first: &Request<'_>,
        authorization: Option<&str>,
    ) -> Result<Response, Error> {
        let mut request =
            Request { method: first.method.clone(), url: first.url.clone(), ..*first };
        for _ in 0..=MOST_REDIRECTS {
            let url = &request.url;
            if url.scheme() != "https" && !self.may_be_plain(url) {
                return Err(Error::new(format!(
                    "{} leads to {} without TLS\n  to allow that, give it plain_http = true in daemon.toml",
                    self.registry,
                    host(url)
                )));
            }
            let authorization = authorization.filter(|_| url.origin() == first.url.origin());
            let response = (self.send_once(&request, authorization))
                .map_err(|error| self.unreachable(url, &error))?;
            if !response.status().is_redirection() || request.body.is_some() {
                return Ok(response);
            }
            request.url = location(&response, url)?;
        }
        Err(Error::new(format!("{} redirects too often", self.registry)))
    }

    fn send_once(
        &self,
        Request { method, url, body }: &Request<'_>,
        authorization: Option<&str>,
    ) -> Result<Response, ureq::Error> {
        let mut request = http::Request::builder().method(method).uri(url.as_str());
        if let Some(value) = authorization {
            request = request.header(header::AUTHORIZATION, value);
        }
        let is_loopback = host(url).parse().is_ok_and(|host: Registry| host.is_loopback());
        let proxy = Proxy::try_from_env().filter(|_| !is_loopback);
        match body {
            Some((media_type, bytes)) => {
                let request = request.header(header::CONTENT_TYPE, *media_type).body(*bytes)?;
                self.agent.run(self.agent.configure_request(request).proxy(proxy).build())
            }
            None => {
                self.agent.run(self.agent.configure_request(request.body(())?).proxy(proxy).build())
            }
        }
    }

    fn may_be_plain(&self, url: &Url) -> bool {
        let with_port = format!(
            "{}:{}",
            url.host_str().unwrap_or_default(),
            url.port_or_known_default().unwrap_or(0)
        );
        [host(url), &with_port].into_iter().flat_map(str::parse).any(|host: Registry| {
            // A registry elsewhere has no business with this machine's own servers.
            (host.is_loopback() && self.registry.is_loopback())
                || self.access.get(&host).is_some_and(|access| access.plain_http)
        })
    }

    fn unreachable(&self, url: &Url, error: &ureq::Error) -> Error {
        let remedy = match () {
            () if is_about_certificate(error) => {
                "\n  if its CA is private, set ca_file in daemon.toml"
            }
            () if error.to_string().contains("corrupt message") => {
                "\n  if it has no TLS, set plain_http = true in daemon.toml"
            }
            () => "",
        };
        Error::transient(format!("cannot reach {}: {error}{remedy}", host(url)))
    }
}

/// All of a URL that a message may show: its query can hold a token.
fn host(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub fn location(response: &Response, from: &Url) -> Result<Url, Error> {
    let next = header_text(response, header::LOCATION).and_then(|next| from.join(next).ok());
    next.ok_or_else(|| Error::new(format!("{} answers with no valid Location", host(from))))
}

pub fn header_text(response: &Response, name: impl header::AsHeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// rustls's errors arrive inside I/O errors, where only their text tells them apart.
fn is_about_certificate(error: &ureq::Error) -> bool {
    error.to_string().contains("certificate")
}

/// Whether the server at `url` itself has answered, and not one that it redirects to.
pub fn is_from(response: &Response, url: &Url) -> bool {
    let answered = Url::parse(&response.get_uri().to_string());
    answered.is_ok_and(|answered| answered.origin() == url.origin())
}
