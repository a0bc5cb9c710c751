//! The D-Bus interface on the private socket.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    os::unix::{fs::MetadataExt, fs::PermissionsExt, net::UnixStream, process::CommandExt},
    process::Command,
};

use bpfapp_api::bus::{self, ApplyOptions, Error, ManagerProxy};
use bpfapp_tests::{Hook::Xdp, *};
use futures_util::StreamExt;
use zbus::{Message, MessageStream, OwnedObjectPath, OwnedVariant, fdo::ManagedObjects};

const APPLICATION: &str = "org.bpfapp.Application1";

type Properties = HashMap<String, OwnedVariant>;

fn with_manager(rig: &Rig, test: impl AsyncFnOnce(ManagerProxy<'static>)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let session =
        async { test(bus::connect(&rig.path("run/bpfapp/private")).await.unwrap()).await };
    let result = runtime.block_on(async { tokio::time::timeout(patience(), session).await });
    result.expect("a reply or a signal never came");
}

/// Calls a method by its name alone, as a client without our proxy does.
async fn call(
    manager: &ManagerProxy<'_>,
    path: &str,
    method: &str,
    argument: Option<&str>,
) -> Message {
    let (interface, member) = method.rsplit_once('.').unwrap();
    let (connection, peer) = (manager.inner().connection(), None::<&str>);
    let reply = match argument {
        Some(argument) => {
            connection.call_method(peer, path, Some(interface), member, &argument).await
        }
        None => connection.call_method(peer, path, Some(interface), member, &()).await,
    };
    reply.unwrap()
}

async fn next_signal(messages: &mut MessageStream, name: &str) -> Message {
    loop {
        let message = messages.next().await.unwrap().unwrap();
        if message.header().member().is_some_and(|member| member == name) {
            return message;
        }
    }
}

fn text(value: &OwnedVariant) -> &str {
    value.downcast_ref().unwrap()
}

fn guard() -> App {
    App::guard(Xdp, "eth0")
}

#[test]
fn the_object_manager_lists_each_application_with_typed_properties() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("my-app.1", guard());
    rig.submit("bad", "= broken");
    with_manager(&rig, async |manager| {
        let method = "org.freedesktop.DBus.ObjectManager.GetManagedObjects";
        let reply = call(&manager, bus::MANAGER_PATH, method, None).await;
        let objects: ManagedObjects = reply.body().deserialize().unwrap();
        let applications =
            objects.iter().filter(|(_, interfaces)| interfaces.contains_key(APPLICATION));
        let mut paths = Vec::from_iter(applications.map(|(path, _)| path.to_string()));
        paths.sort();
        assert_eq!(paths, ["bad", "my-app.1"].map(bus::application_path));

        for (name, state, enforced) in [("my-app.1", "ready", true), ("bad", "failed", false)] {
            let path = bus::application_path(name);
            let reply =
                call(&manager, &path, "org.freedesktop.DBus.Properties.GetAll", Some(APPLICATION))
                    .await;
            let properties: Properties = reply.body().deserialize().unwrap();
            assert_eq!([text(&properties["Name"]), text(&properties["State"])], [name, state]);
            assert_eq!(properties["Enforced"].downcast_ref::<bool>().unwrap(), enforced);
            assert_eq!(text(&properties["Message"]), rig.status(name).message());
        }
    });
}

#[test]
fn signals_follow_an_application_through_its_life() {
    let rig = Rig::start();
    with_manager(&rig, async |manager| {
        let path = bus::application_path("app");
        let mut messages = MessageStream::from(manager.inner().connection());
        manager.list().await.unwrap();

        rig.submit("app", guard()).is("waiting");
        let added = next_signal(&mut messages, "InterfacesAdded").await;
        let (object, interfaces): (OwnedObjectPath, HashMap<String, Properties>) =
            added.body().deserialize().unwrap();
        assert_eq!(object.as_str(), path);
        assert_eq!(text(&interfaces[APPLICATION]["Name"]), "app");

        let _wire = Wire::new("eth0");
        let mut changed = Properties::new();
        while !changed.contains_key("Enforced") || changed.get("State").map(text) != Some("ready") {
            let signal = next_signal(&mut messages, "PropertiesChanged").await;
            assert_eq!(signal.header().path().unwrap().as_str(), path);
            let (_, values, _): (String, Properties, Vec<String>) =
                signal.body().deserialize().unwrap();
            changed.extend(values);
        }
        assert!(changed["Enforced"].downcast_ref::<bool>().unwrap());

        rig.delete("app");
        let removed = next_signal(&mut messages, "InterfacesRemoved").await;
        let (object, _): (OwnedObjectPath, Vec<String>) = removed.body().deserialize().unwrap();
        assert_eq!(object.as_str(), path);
    });
}

#[test]
fn a_signal_gives_the_id_of_a_recreated_map_and_the_pin_leads_to_it() {
    let (rig, _wire) = (Rig::start(), Wire::new("eth0"));
    rig.run("app", guard());
    let old = rig.map("app", "hits");
    with_manager(&rig, async |manager| {
        let mut messages = MessageStream::from(manager.inner().connection());
        manager.list().await.unwrap();
        rig.run("app", guard().map("hits", "max_entries = 99\non_change = 'recreate'"));
        let new = rig.map("app", "hits").id();
        assert_ne!(new, old.id());
        let mut maps: Vec<(String, String, u32, String)> = Vec::new();
        while !maps.iter().any(|(name, _, id, _)| name == "hits" && *id == new) {
            let signal = next_signal(&mut messages, "PropertiesChanged").await;
            let (_, mut values, _): (String, Properties, Vec<String>) =
                signal.body().deserialize().unwrap();
            maps = values.remove("Maps").unwrap().try_into().unwrap();
        }
    });
}

#[test]
fn every_client_hears_of_a_change() {
    let rig = Rig::start();
    with_manager(&rig, async |first| {
        let second = bus::connect(&rig.path("run/bpfapp/private")).await.unwrap();
        let mut streams = Vec::new();
        for manager in [&first, &second] {
            streams.push(MessageStream::from(manager.inner().connection()));
            manager.list().await.unwrap();
        }
        rig.save("app", guard());
        for messages in &mut streams {
            let signal = next_signal(messages, "Changed").await;
            assert_eq!(signal.body().deserialize::<&str>().unwrap(), "app");
        }
    });
}

#[test]
fn methods_apply_list_and_remove() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    with_manager(&rig, async |manager| {
        let status =
            manager.apply("app", &guard().to_string(), ApplyOptions::default()).await.unwrap();
        assert!(status.0.enforced && wire.blocks());
        let path = bus::application_path("app").try_into().unwrap();
        assert_eq!(manager.list().await.unwrap(), [("app".into(), "ready".into(), true, path)]);
        assert_eq!(manager.remove("app").await.unwrap().0, None);
        assert!(wire.is_bare());
    });
}

#[test]
fn errors_have_names_and_bad_arguments_write_nothing() {
    let rig = Rig::start();
    with_manager(&rig, async |manager| {
        let apply =
            async |name: &str, text: &str| manager.apply(name, text, ApplyOptions::default()).await;
        for name in ["", "../escape", "a/b", ".hidden", &"n".repeat(65)] {
            let result = apply(name, &guard().to_string()).await;
            assert!(matches!(result, Err(Error::InvalidArgument(_))), "{name:?}: {result:?}");
        }
        let oversized = format!("{}{}", guard(), "#".repeat(1 << 20));
        assert!(matches!(apply("app", &oversized).await, Err(Error::InvalidArgument(_))));
        let names = vec!["app"; 1 << 20];
        let refusal = manager.settle(&names).await.unwrap_err().message();
        assert!(refusal.contains("4 MiB"), "{refusal}");
        assert!(matches!(apply("app", "= broken").await, Err(Error::Refused(_))));
        assert!(matches!(manager.describe(&["ghost"]).await, Err(Error::NoSuchApplication(_))));
    });
    assert_eq!(files::list(rig.path("etc")), [""; 0]);
}

#[test]
fn the_socket_is_for_root_only() {
    const NOBODY: u32 = 65534;
    let rig = Rig::start();
    let socket = rig.path("run/bpfapp/private");
    let metadata = fs::metadata(&socket).unwrap();
    assert_eq!((metadata.uid(), metadata.mode() & 0o077), (0, 0));

    files::copy(paths::program("bpfappctl"), rig.scratch("bpfappctl"));
    let status_as_nobody = || {
        let mut command = Command::new(rig.scratch("bpfappctl"));
        command.arg("--root").arg(rig.path("")).arg("status").uid(NOBODY).gid(NOBODY);
        Running::start(&mut command).finish()
    };
    status_as_nobody().fails().says(&["root"]);

    // An administrator's careless chmod does not open it either.
    fs::set_permissions(&socket, PermissionsExt::from_mode(0o666)).unwrap();
    status_as_nobody().fails();
    rig.ctl("status").succeeds();
}

#[test]
fn a_silent_or_garbled_client_holds_up_no_other() {
    let rig = Rig::start();
    let connect = || UnixStream::connect(rig.path("run/bpfapp/private")).unwrap();
    let (_silent, mut garbled) = (connect(), connect());
    garbled.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    rig.run("app", App::fixture("guard").program("guard_xdp"));
}

#[test]
fn an_object_can_come_by_descriptor() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let object = nix::sys::memfd::memfd_create("object", nix::sys::memfd::MFdFlags::MFD_CLOEXEC);
    let mut object = std::fs::File::from(object.unwrap());
    object.write_all(&std::fs::read(paths::fixture("guard")).unwrap()).unwrap();
    let text = guard().bytecode("nowhere.bpf.o").to_string();
    with_manager(&rig, async |manager| {
        let with = |object: std::os::fd::OwnedFd| ApplyOptions {
            object: Some(object.into()),
            ..Default::default()
        };
        let (pipe, _writer) = std::io::pipe().unwrap();
        let refused = manager.apply("app", &text, with(pipe.into())).await.unwrap_err();
        assert!(refused.message().contains("not a regular file"), "{refused}");
        manager.apply("app", &text, with(object.into())).await.unwrap();
    });
    rig.restart_daemon();
    rig.ctl("reload").succeeds();
    assert!(wire.blocks());
}

/// `BPFAPP_REGENERATE=1` rewrites the file.
#[test]
fn the_reference_is_what_the_daemon_says_of_itself() {
    let rig = Rig::start();
    let mut reference =
        String::from("<!-- Generated from the daemon's code; see docs/dbus.md. -->\n<node>\n");
    with_manager(&rig, async |manager| {
        for (path, name) in
            [(bus::MANAGER_PATH, "org.bpfapp.Manager1"), (bus::APPLICATIONS_PATH, APPLICATION)]
        {
            let interface = Some("org.freedesktop.DBus.Introspectable");
            let reply = manager.inner().connection().call_method(
                None::<&str>,
                path,
                interface,
                "Introspect",
                &(),
            );
            let xml: String = reply.await.unwrap().body().deserialize().unwrap();
            let ours = &xml[xml.find(&format!("  <interface name=\"{name}\">")).unwrap()..];
            reference += ours.split_inclusive("</interface>\n").next().unwrap();
        }
    });
    reference += "</node>\n";
    let file = paths::work_tree().join("docs/org.bpfapp.Manager1.xml");
    if std::env::var_os("BPFAPP_REGENERATE").is_some() {
        std::fs::write(&file, &reference).unwrap();
    }
    assert_eq!(std::fs::read_to_string(file).unwrap(), reference);
}
