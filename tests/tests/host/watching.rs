//! Saving a file applies it, and no way of saving detaches anything meanwhile.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
    time::Duration,
};

use bpfapp_tests::{Hook::Xdp, *};

/// Long enough for the daemon to act on a state that it should ignore.
const A_MOMENT: Duration = Duration::from_millis(300);

fn version(tag: u8) -> String {
    App::guard(Xdp, "eth0").tag(tag).to_string()
}

#[test]
fn saving_applies_and_deleting_removes() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.save("app", version(1));
    wire.until_trail(&[1]);
    assert!(wire.blocks());

    fs::remove_file(rig.drop_in("app")).unwrap();
    throughout(Duration::from_secs(1), "a deleted file has its grace", || wire.blocks());
    wire.until_trail(&[]);
    eventually("it is no longer listed", || rig.names().is_empty());
}

#[test]
fn reload_removes_a_deleted_file_at_once() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    rig.delete("app");
    assert!(wire.is_bare());
    assert!(rig.names().is_empty());
}

/// How the drop-in is laid out at first, and how version 2 then gets there.
struct Save {
    before: fn(&Path),
    change: fn(&Path),
}

fn a_save_upgrades_with_no_gap(save: Save) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let drop_in = rig.drop_in("app");
    fs::create_dir_all(drop_in.parent().unwrap()).unwrap();
    (save.before)(&drop_in);
    rig.ctl("reload").succeeds();
    let link = wire.attachment().link;
    let traffic = wire.traffic();

    (save.change)(&drop_in);
    wire.until_trail(&[2]);
    // The watch must have followed the file to wherever it now is.
    fs::write(&drop_in, version(3)).unwrap();
    wire.until_trail(&[3]);

    let seen = traffic.had_no_gap();
    assert_eq!(wire.attachment().link, link);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);
    rig.until("app", "ready");
    assert_eq!(rig.names(), ["app"]);
}

cases!(a_save_upgrades_with_no_gap:
    in_place = Save { before: plain_file, change: |file| fs::write(file, version(2)).unwrap() },
    by_rename = Save { before: plain_file, change: |file| files::put(file, version(2)) },
    by_delete_and_create = Save { before: plain_file, change: delete_and_create },
    with_swap_and_backup_files = Save { before: plain_file, change: save_like_vim },
    by_replacing_the_directory = Save { before: plain_file, change: replace_directory },
    by_refilling_the_directory = Save { before: plain_file, change: refill_directory },
    by_replacing_the_directorys_parent = Save { before: plain_file, change: replace_parent },
    by_swapping_a_file_symlink = Save { before: |file| link_file(file, 1), change: |file| link_file(file, 2) },
    by_swapping_a_directory_symlink =
        Save { before: |file| link_directory(file, 1), change: |file| link_directory(file, 2) },
    as_kubernetes_projects_a_volume = Save { before: mount_volume, change: |file| project_volume(file, 2) },
);

fn plain_file(file: &Path) {
    files::put(file, version(1));
}

fn delete_and_create(file: &Path) {
    fs::remove_file(file).unwrap();
    std::thread::sleep(A_MOMENT);
    fs::write(file, version(2)).unwrap();
}

fn save_like_vim(file: &Path) {
    let beside = |name| file.with_file_name(name);
    fs::write(beside(".app.toml.swp"), b"b0VIM 9.0\0\xff").unwrap();
    fs::write(beside("4913"), "").unwrap();
    fs::remove_file(beside("4913")).unwrap();
    fs::rename(file, beside("app.toml~")).unwrap();
    std::thread::sleep(A_MOMENT);
    fs::write(file, version(2)).unwrap();
}

fn replace_directory(file: &Path) {
    let directory = file.parent().unwrap();
    files::put(directory.with_extension("new").join("app.toml"), version(2));
    fs::rename(directory, directory.with_extension("old")).unwrap();
    std::thread::sleep(A_MOMENT);
    fs::rename(directory.with_extension("new"), directory).unwrap();
}

fn refill_directory(file: &Path) {
    fs::remove_dir_all(file.parent().unwrap()).unwrap();
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::thread::sleep(A_MOMENT);
    fs::write(file, version(2)).unwrap();
}

fn replace_parent(file: &Path) {
    let parent = file.ancestors().nth(2).unwrap();
    files::put(parent.with_extension("new").join("apps.d/app.toml"), version(2));
    fs::rename(parent, parent.with_extension("old")).unwrap();
    fs::rename(parent.with_extension("new"), parent).unwrap();
}

/// Writes a version into a directory of its own, far from any that the daemon searches.
fn generation(file: &Path, tag: u8) -> std::path::PathBuf {
    let directory = file.ancestors().nth(4).unwrap().join(format!("generations/{tag}"));
    files::put(directory.join("app.toml"), version(tag));
    directory
}

fn link_file(file: &Path, tag: u8) {
    files::symlink(generation(file, tag).join("app.toml"), file);
}

fn link_directory(file: &Path, tag: u8) {
    let directory = file.parent().unwrap();
    if !directory.is_symlink() {
        fs::remove_dir(directory).unwrap();
    }
    files::symlink(generation(file, tag), directory);
}

fn mount_volume(file: &Path) {
    project_volume(file, 1);
    files::symlink("..data/app.toml", file);
}

fn project_volume(file: &Path, tag: u8) {
    let revision = format!("..{tag}");
    files::put(file.with_file_name(&revision).join("app.toml"), version(tag));
    files::symlink(revision, file.with_file_name("..data"));
    if tag > 1 {
        fs::remove_dir_all(file.with_file_name(format!("..{}", tag - 1))).unwrap();
    }
}

#[test]
fn a_file_that_came_back_in_time_is_not_removed_later() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    delete_and_create(&rig.drop_in("app"));
    throughout(DELETION_GRACE, "it is enforced", || wire.blocks());
    assert_eq!(wire.trail(), [2]);
}

fn a_half_written_file_is_not_read(meanwhile: fn(&Rig)) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    let link = wire.attachment().link;
    let traffic = wire.traffic();

    // The first half is a valid drop-in, with no links.
    let text = version(2);
    let (first, second) = text.split_at(text.find("links").unwrap());
    let mut file = File::create(rig.drop_in("app")).unwrap();
    file.write_all(first.as_bytes()).unwrap();
    meanwhile(&rig);
    throughout(A_MOMENT, "the old version runs", || wire.trail() == [1]);
    file.write_all(second.as_bytes()).unwrap();
    drop(file);

    wire.until_trail(&[2]);
    traffic.saw_only(&[&[1], &[2]]);
    assert_eq!(wire.attachment().link, link);
}

cases!(a_half_written_file_is_not_read:
    by_itself = |_| (),
    when_a_neighbour_is_saved = |rig| {
        rig.save("other", App::fixture("guard").program("guard_tc"));
        rig.until("other", "ready");
    },
    on_reload = Rig::reload,
    after_a_restart = Rig::restart_daemon,
);

#[test]
fn editors_leftovers_and_other_files_are_ignored() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for name in [
        "app.toml~",
        ".app.toml",
        "#app.toml",
        "#app.toml#",
        "app.toml.dpkg-old",
        "app.o",
        "README",
    ] {
        rig.write(&format!("etc/bpfapp/apps.d/{name}"), version(1));
    }
    files::symlink("root@host.1234", rig.path("etc/bpfapp/apps.d/.#app.toml"));
    rig.ctl("reload").succeeds();
    assert!(rig.names().is_empty());
    assert!(wire.is_bare());
}

#[test]
fn a_save_that_changes_nothing_reloads_nothing() {
    let rig = Rig::start();
    let _wire = Wire::new("eth0");
    rig.run("app", version(1));
    let ids = rig.ids("app");
    rig.run("app", format!("# a comment\ndescription = 'new'\n{}", version(1)));
    assert_eq!(rig.ids("app"), ids);
}

fn a_directory_that_cannot_be_read_removes_nothing(spoil: fn(&Path)) {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    let ids = rig.ids("app");
    let traffic = wire.traffic();
    let directory = rig.path("etc/bpfapp/apps.d");

    fs::rename(&directory, rig.scratch("away")).unwrap();
    spoil(&directory);
    throughout(DELETION_GRACE, "it is enforced", || wire.trail() == [1]);
    rig.ctl("reload").fails();
    rig.status("app").is("degraded").is_enforced(true).says(&["apps.d"]);
    rig.restart_daemon();
    rig.ctl("reload").fails();

    let _ = fs::remove_file(&directory);
    fs::rename(rig.scratch("away"), &directory).unwrap();
    rig.until("app", "ready");
    traffic.saw_only(&[&[1]]);
    assert_eq!(rig.ids("app"), ids);
}

cases!(a_directory_that_cannot_be_read_removes_nothing:
    missing = |_| (),
    not_a_directory = |directory| files::put(directory, "junk"),
    symlink_loop = |directory| files::symlink(directory, directory),
);

#[test]
fn a_file_deleted_while_the_daemon_was_down_is_removed() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    rig.stop_daemon();
    fs::remove_file(rig.drop_in("app")).unwrap();
    rig.start_daemon();
    wire.until_trail(&[]);
}

#[test]
fn a_burst_of_saves_ends_at_the_last() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", version(1));
    let traffic = wire.traffic();
    for tag in 2..=100 {
        fs::write(rig.drop_in("app"), version(tag)).unwrap();
    }
    wire.until_trail(&[100]);
    rig.until("app", "ready");
    traffic.had_no_gap();
}

#[test]
fn a_disabled_application_stays_off_when_its_file_breaks() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    let app = App::guard(Xdp, "eth0");
    rig.run("app", &app);
    rig.submit("app", format!("enable = false\n{app}")).is("disabled");
    rig.submit("app", format!("enable = flase\n{app}")).is("failed");
    assert!(wire.is_bare());
}
