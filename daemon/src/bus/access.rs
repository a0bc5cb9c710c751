//! Who may do what. The private socket admits only root; on the system bus, polkit decides.

use std::collections::HashMap;

use bpfapp_api::{
    Name,
    bus::Error,
    file::{MAX_DROP_IN_BYTES, check_size},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use zbus::{
    Connection,
    fdo::DBusProxy,
    message::{Flags, Header},
};
use zbus_polkit::policykit1::{AuthorityProxy, CheckAuthorizationFlags, Subject};

/// A second connection to the system bus, for our own questions. On the first, their answers could be
/// stuck behind the calls that wait for them.
pub static FOR_QUESTIONS: Mutex<Option<Connection>> = Mutex::new(None);

/// The bus lets a connection await 128 answers. They are shared out so that root never waits for polkit.
static QUESTIONS_TO_BUS: Semaphore = Semaphore::const_new(32);
static QUESTIONS_TO_POLKIT: Semaphore = Semaphore::const_new(64);

const MAX_CALL_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub enum Action {
    Manage,
    /// Maps, globals and drop-in text, of which a fault's message may quote some.
    Read,
    WriteMaps,
}

/// One call, and whoever made it.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// Whether it came by the system bus.
    pub on_bus: bool,
    pub header: &'a Header<'a>,
}

impl Caller<'_> {
    /// Validates `name`, and lets a rule see it as `application`.
    pub async fn require_for(self, action: Action, name: &str) -> Result<Name, Error> {
        let name: Name = name.parse().map_err(Error::InvalidArgument)?;
        self.require(action, &[("application", &name)]).await.map(|()| name)
    }

    /// The same, with the map as `map`. `sizes` are those of the call's other texts.
    pub async fn require_for_map(
        self,
        action: Action,
        name: &str,
        map: &str,
        sizes: &[usize],
    ) -> Result<Name, Error> {
        let name: Name = name.parse().map_err(Error::InvalidArgument)?;
        (sizes.iter().chain([&map.len()]))
            .try_for_each(|size| check_size(*size as u64, MAX_DROP_IN_BYTES))
            .map_err(|error| Error::InvalidArgument(format!("an argument is refused: {error}")))?;
        self.require(action, &[("application", &name), ("map", map)]).await.map(|()| name)
    }

    pub async fn require(self, action: Action, details: &[(&str, &str)]) -> Result<(), Error> {
        // A call is held for as long as polkit takes, and any user can make it.
        check_size(self.header.primary().body_len().into(), MAX_CALL_BYTES)
            .map_err(|error| Error::InvalidArgument(format!("the call is refused: {error}")))?;
        let interactive = self.header.primary().flags().contains(Flags::ALLOW_INTERACTIVE_AUTH);
        let id = action.id();
        match self.is_authorised(action, details, interactive).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::NotAuthorized(format!(
                "permission denied\n  run this as root, or have a polkit rule allow {id}"
            ))),
            Err(error) => Err(Error::NotAuthorized(format!(
                "cannot ask polkit about {id}: {error}\n  run this as root"
            ))),
        }
    }

    /// Never prompts.
    pub async fn may_read(self, application: &str) -> bool {
        self.is_authorised(Action::Read, &[("application", application)], false)
            .await
            .unwrap_or(false)
    }

    /// Goes by the caller's bus name: a pid could be another process's by the time polkit looks.
    async fn is_authorised(
        self,
        action: Action,
        details: &[(&str, &str)],
        interactive: bool,
    ) -> anyhow::Result<bool> {
        if !self.on_bus {
            return Ok(true);
        }
        let sender =
            self.header.sender().ok_or_else(|| anyhow::anyhow!("the call has no sender"))?;
        let bus =
            &FOR_QUESTIONS.lock().clone().ok_or_else(|| anyhow::anyhow!("the bus has gone"))?;
        let turn = QUESTIONS_TO_BUS.acquire().await?;
        let user =
            DBusProxy::new(bus).await?.get_connection_unix_user(sender.clone().into()).await?;
        drop(turn);
        // Root needs no polkit, which may not be installed.
        if user == 0 {
            return Ok(true);
        }
        let _turn = QUESTIONS_TO_POLKIT.acquire().await?;
        let subject = Subject::new_for_message_header(self.header)?;
        let flags = match interactive {
            true => CheckAuthorizationFlags::ALLOW_USER_INTERACTION,
            false => CheckAuthorizationFlags::empty(),
        };
        let details: HashMap<_, _> = details.iter().copied().collect();
        let authority = AuthorityProxy::new(bus).await?;
        Ok(authority
            .check_authorization(&subject, action.id(), &details, flags, "")
            .await?
            .is_authorized)
    }
}

impl Action {
    fn id(self) -> &'static str {
        match self {
            Self::Manage => "org.bpfapp.manage",
            Self::Read => "org.bpfapp.read",
            Self::WriteMaps => "org.bpfapp.write-maps",
        }
    }
}
