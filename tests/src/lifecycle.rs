//! What every hook promises, as one check.

use std::{
    fs,
    os::fd::{AsFd, AsRawFd},
};

use crate::{App, Rig, eventually, files, kernel, sys};

impl Rig {
    /// The ids of an application's own links.
    pub fn link_ids(&self, app: &str) -> Vec<u32> {
        let id = |name: String| {
            let link = sys::open_pin(&self.pin(app, "links").join(name)).unwrap();
            let info = fs::read_to_string(format!("/proc/thread-self/fdinfo/{}", link.as_raw_fd()));
            let info = info.unwrap();
            info.lines()
                .find_map(|line| line.strip_prefix("link_id:"))
                .unwrap()
                .trim()
                .parse()
                .unwrap()
        };
        files::list(self.pin(app, "links")).into_iter().map(id).collect()
    }

    /// Takes a fixture that records events through a crash, an upgrade, an outside detach and its
    /// removal. `act` makes it run `times` times, or with `None` at least once.
    pub fn check_lifecycle(&self, app: &App, times: Option<u64>, mut act: impl FnMut()) {
        let mut count = |when: &str| {
            let before = self.events("app").0;
            act();
            eventually(when, || self.events("app").0 > before);
            self.events("app").0 - before
        };
        let mut counts = |step: u64, when: &str| {
            let mut counted = count(when);
            // The kernel ends a tracer's old link in the background, just after its id has gone.
            if counted % step != 0 {
                eventually(when, || count(when) % step == 0);
                counted = count(when);
            }
            assert_eq!(counted, times.unwrap_or(counted / step) * step, "{when}");
        };
        self.run("app", app);
        counts(1, "it runs");
        let ids = (self.ids("app"), self.link_ids("app"));

        self.kill_daemon();
        counts(1, "it runs with no daemon");
        self.start_daemon();
        self.ctl("reload").succeeds();
        assert_eq!((self.ids("app"), self.link_ids("app")), ids);

        const STEP: u64 = 1_000_000;
        self.run("app", app.clone().global("step", STEP));
        counts(STEP, "only the new version runs");

        // Not every kind of link can be detached, but each goes with its pin.
        let link = self.link_ids("app")[0];
        if sys::detach_link(sys::open_link(link).unwrap().as_fd()).is_err() {
            let links = self.pin("app", "links");
            fs::remove_file(links.join(&files::list(&links)[0])).unwrap();
            eventually("the link is gone", || sys::open_link(link).is_err());
        }
        eventually("it is restored", || {
            self.status("app").links().iter().any(|link| link["restored"] == 1)
        });
        counts(STEP, "it runs again");

        let links = self.link_ids("app");
        self.delete("app");
        eventually("its links are gone", || links.iter().all(|id| sys::open_link(*id).is_err()));
    }

    /// Whether the kernel is older than `release`. If so, checks that `app`, whose last link needs
    /// that release, fails with the reason unless the link is optional.
    pub fn refuses_before(&self, release: (u32, u32), app: &App) -> bool {
        let is_older = kernel::version() < release;
        if is_older {
            self.submit("app", app).is("failed").says(&["app.toml:", "this kernel"]);
            let status = self.run("app", app.clone().with("optional = true"));
            assert_eq!(status.link()["state"], "skipped");
        }
        is_older
    }
}
