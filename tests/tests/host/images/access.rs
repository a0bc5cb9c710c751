//! TLS, proxies and logins.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::SystemTime};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use super::*;

/// Not loopback, though only this test's namespace has it.
const REMOTE: &str = "192.0.2.1:5000";

fn set(rig: &Rig, settings: &str) {
    rig.write("etc/bpfapp/daemon.toml", settings);
    rig.reload();
}

fn push(rig: &Rig, options: &str, image: &str) -> Outcome {
    rig.ctl(&format!("image push {options} {} {image}", object(1).display()))
}

fn with_tls(address: &str, authority: &Authority, names: &str) -> Registry {
    let Authority { certificate, key } = authority.issue(&format!("subjectAltName={names}"));
    Registry::start_at(address, json!({ "tls": { "certificate": certificate, "key": key } }))
}

/// Starts the daemon with a variable set.
fn start_with(rig: &Rig, variable: &str, value: impl AsRef<Path>) -> Running {
    let daemon = Running::start(rig.daemon_command().env(variable, value.as_ref()));
    rig.ctl("wait").succeeds();
    daemon
}

fn plain_http_needs_loopback_or_a_listing((address, name): (&str, &str)) {
    let (rig, wire) = (Rig::start(), Wire::new("eth0"));
    let (_registry, image) = (Registry::start_at(address, json!({})), format!("{name}/app:v1"));
    let cause = if name == address { "plain_http" } else { "refused" };
    push(&rig, "", &image).fails().says(&[cause]);
    apply(&rig, &from(&image)).fails().says(&[cause]);
    set(&rig, &format!("registries.'{name}'.plain_http = true"));
    push(&rig, "", &image).succeeds();
    apply(&rig, &from(&image)).succeeds();
    assert!(wire.blocks());
}

cases!(plain_http_needs_loopback_or_a_listing:
    on_any_port = (REMOTE, REMOTE),
    on_port_80 = ("192.0.2.1:80", "192.0.2.1:80"),
    with_no_port = ("192.0.2.1:80", "192.0.2.1"),
);

fn a_private_ca_must_be_named(address: &str) {
    let (rig, wire, authority) = (Rig::start(), Wire::new("eth0"), Authority::root());
    let registry = with_tls(address, &authority, "IP:192.0.2.1,IP:127.0.0.1");
    let image = registry.image("app:v1");
    apply(&rig, &from(&image)).fails().says(&["certificate", "ca_file"]);
    set(&rig, &format!("registries.'{address}'.ca_file = {:?}", Authority::root().certificate));
    apply(&rig, &from(&image)).fails().says(&["certificate"]);
    set(&rig, &format!("registries.'{address}'.ca_file = {:?}", authority.certificate));
    push(&rig, "", &image).succeeds();
    apply(&rig, &from(&image)).succeeds();
    assert!(wire.blocks());
}

cases!(a_private_ca_must_be_named: elsewhere = REMOTE, on_loopback = "127.0.0.1:5000");

#[test]
fn a_proxy_is_used_for_all_but_loopback() {
    let (rig, wire, authority) = (Rig::without_daemon(), Wire::new("eth0"), Authority::root());
    let ca = &authority.certificate;
    let (far, near) =
        (with_tls(REMOTE, &authority, "IP:192.0.2.1,DNS:registry.test"), Registry::start());
    let settings =
        format!("[registries]\n'{REMOTE}'.ca_file = {ca:?}\n'registry.test'.ca_file = {ca:?}");
    rig.write("etc/bpfapp/daemon.toml", settings);
    push(&rig, "", &far.image("app:v1")).succeeds();
    let tunnel = Some(far.address);
    let proxy = Server::start("127.0.0.1:3128", move |_| Reply { tunnel, ..Reply::default() });

    let _daemon = start_with(&rig, "HTTPS_PROXY", "http://user:hunter2@127.0.0.1:3128");
    rig.run("a", from("registry.test/app:v1"));
    rig.run("b", from(&near.push(&object(2), "app:v2")));
    assert_eq!(wire.trail(), [1, 2]);
    for (_, request) in proxy.requests("") {
        assert_eq!(request.target, "registry.test:443");
        assert_eq!(request.header("proxy-authorization"), format!("Basic {}", encoded(PASSWORD)));
    }
    drop(proxy);
    assert!(
        !rig.submit("c", from("registry.test/app:v3")).is("failed").message().contains(PASSWORD)
    );
}

#[test]
fn a_login_comes_from_any_of_its_places() {
    let (rig, registry, wire) =
        (Rig::without_daemon(), Registry::start_with_password(), Wire::new("eth0"));
    let file = rig.scratch("logins/auth.json");
    files::put(&file, login(registry.address, PASSWORD).to_string());
    let image = registry.image("app:v1");
    push(&rig, "", &image).fails().says(&["401", "no auth.json"]);
    push(&rig, "--auth-file logins/auth.json", &image).succeeds();
    let always = format!("image = '{image}', pull = 'always'");

    let places =
        [("CREDENTIALS_DIRECTORY", rig.scratch("logins")), ("REGISTRY_AUTH_FILE", file.clone())];
    for (variable, value) in places {
        let _daemon = start_with(&rig, variable, value);
        apply(&rig, &guard(&always)).succeeds();
        assert!(wire.blocks());
    }
    rig.start_daemon();
    apply(&rig, &guard(&always)).fails().says(&["401"]);
    apply(&rig, &guard(&format!("{always}, auth_file = 'logins/auth.json'"))).succeeds();
    rig.ctl("reload").succeeds();
    files::copy(&file, rig.path("etc/bpfapp/auth.json"));
    apply(&rig, &guard(&always)).succeeds();
    // A drop-in that names its own file gets no other.
    apply(&rig, &guard(&format!("{always}, auth_file = {:?}", temporary("{}"))))
        .fails()
        .says(&["401"]);
}

#[test]
fn a_login_reaches_no_log_status_file_or_other_host() {
    let (rig, registry, wire) = (Rig::start(), Registry::start_with_password(), Wire::new("eth0"));
    let file = temporary(login(registry.address, PASSWORD).to_string());
    push(&rig, &format!("--auth-file {}", file.display()), &registry.image("app:v1")).succeeds();
    let address = registry.address;
    let storage = Server::start("127.0.0.1:5002", move |request| {
        let mut request = request.clone();
        request.headers.insert("authorization".into(), format!("Basic {}", encoded(PASSWORD)));
        request.send(address)
    });
    let front = in_front_of(&registry, |request| match request.header("authorization") {
        "" => None,
        given if request.target.ends_with("echo") => {
            let message = format!("{given} is {PASSWORD}");
            Some(Reply::new(403, json!({ "errors": [{ "message": message }] }).to_string()))
        }
        _ => (request.target.contains("blobs")).then(|| {
            Reply::new(307, "").with("location", format!("http://127.0.0.1:5002{}", request.target))
        }),
    });
    let file = temporary(login(front.address, PASSWORD).to_string());
    let app = |tag| guard(&format!("image = '{}', auth_file = {file:?}", front.image(tag)));
    rig.run("good", app("app:v1"));
    assert!(wire.blocks());
    assert_eq!(
        Vec::from_iter(storage.requests("").iter().map(|(_, it)| it.header("authorization"))),
        [""]
    );

    rig.submit("echoed", app("app:echo")).is("failed").says(&["403", &file.to_string_lossy()]);
    rig.submit("inline", from(&format!("user:{PASSWORD}@{}", front.image("app:v1")))).is("failed");
    let mut said =
        [rig.log(), rig.ctl("status --json").stdout, rig.ctl("cat good").stdout].concat();
    let store = rig.path("var/lib/bpfapp");
    for file in rig.stored().iter().map(|file| store.join(file)) {
        said += &String::from_utf8_lossy(&fs::read(&file).unwrap());
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    assert!(!said.contains(PASSWORD) && !said.contains(&encoded(PASSWORD)), "{said}");
}

#[test]
fn neither_a_redirect_nor_a_token_service_leads_out_of_tls() {
    let (rig, registry) = (Rig::start(), Registry::start());
    let unlisted = Server::start(REMOTE, |_| Reply::new(200, r#"{"token": "x"}"#));
    let front = in_front_of(&registry, |request| {
        Some(match request.target.contains("redirect") {
            true => Reply::new(307, "").with("location", format!("http://{REMOTE}/")),
            false => Reply::new(401, "")
                .with("www-authenticate", format!(r#"Bearer realm="http://{REMOTE}/""#)),
        })
    });
    rig.write("etc/bpfapp/auth.json", login(front.address, PASSWORD));
    for name in ["redirect", "token"] {
        apply(&rig, &from(&front.image(name))).fails().says(&["without TLS"]);
    }
    assert!(unlisted.requests("").is_empty());
}

/// Lets anyone pull `public`, and the user do anything.
fn token_service() -> (Server, Value) {
    let (key, certificate) = (temporary(""), temporary(""));
    let (key, certificate) = (key.display().to_string(), certificate.display().to_string());
    run(
        "openssl",
        &format!("req -x509 -newkey rsa:2048 -nodes -subj /CN=t -keyout {key} -out {certificate}"),
    );
    let der = BASE64_STANDARD
        .encode(output_of("openssl", &format!("x509 -in {certificate} -outform DER -out {{}}")));
    let signer = Authority { key: key.into(), certificate: certificate.clone().into() };
    let server = Server::start("127.0.0.1:5003", move |request| {
        let is_user = request.header("authorization") == format!("Basic {}", encoded(PASSWORD))
            || String::from_utf8_lossy(&request.body).contains("refresh_token=refresh");
        if !is_user && !request.header("authorization").is_empty() {
            return Reply::new(401, "");
        }
        let asked = format!("{}{}", request.target, String::from_utf8_lossy(&request.body));
        let name = asked.split("%3A").nth(1).unwrap();
        let actions = match name {
            _ if is_user => json!(["pull", "push"]),
            "public" => json!(["pull"]),
            _ => json!([]),
        };
        let claims = json!({
            "iss": "test", "aud": "registry", "exp": SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 60,
            "access": [{ "type": "repository", "name": name, "actions": actions }],
        });
        let parts = [json!({ "alg": "RS256", "x5c": [der] }), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signer.sign(signed.as_bytes()));
        Reply::new(200, json!({ "access_token": format!("{signed}.{signature}") }).to_string())
    });
    let realm = format!("http://{}/token", server.address);
    (
        server,
        json!({ "realm": realm, "service": "registry", "issuer": "test", "rootcertbundle": certificate }),
    )
}

#[test]
fn tokens_are_had_with_a_password_a_refresh_token_or_nothing() {
    let (rig, wire, (_service, token)) = (Rig::start(), Wire::new("eth0"), token_service());
    let registry = Registry::start_at("127.0.0.1:5000", json!({ "auth": { "token": token } }));
    let right = temporary(login(registry.address, PASSWORD).to_string());
    for name in ["public", "private"] {
        push(&rig, &format!("--auth-file {}", right.display()), &registry.image(name)).succeeds();
    }
    apply(&rig, &from(&registry.image("public"))).succeeds();
    assert!(wire.blocks());

    let private = guard(&format!("image = '{}', pull = 'always'", registry.image("private")));
    apply(&rig, &private).fails().says(&["401"]);
    let refresh =
        json!({ "auths": { registry.address.to_string(): { "identitytoken": "refresh" } } });
    for (file, code) in [
        (login(registry.address, "wrong"), 1),
        (login(registry.address, PASSWORD), 0),
        (refresh, 0),
    ] {
        rig.write("etc/bpfapp/auth.json", file);
        apply(&rig, &private).exits(code);
    }
}
