//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    convert::Infallible,
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{Response, StatusCode, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

const MAX_CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Number(AtomicU64);

impl Number {
    pub fn add_one(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub fn set(&self, value: impl Into<u64>) {
        self.0.store(value.into(), Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub struct Metrics {
    pub passes: Number,
    pub failures: Number,
    pub writes: Number,
    pub ready: Number,
    pub leader: Number,
}

pub static METRICS: Metrics = {
    const fn zero() -> Number {
        Number(AtomicU64::new(0))
    }
    Metrics { passes: zero(), failures: zero(), writes: zero(), ready: zero(), leader: zero() }
};

fn metrics() -> String {
    let Metrics { passes, failures, writes, ready, leader } = &METRICS;
    let mut page = String::new();
    for (name, number, help) in [
        ("reconciles_total", passes, "Times that an application was looked at."),
        ("reconcile_failures_total", failures, "Those of them that had to be retried."),
        ("api_writes_total", writes, "Requests that would change something in the cluster."),
        ("ready", ready, "Whether /readyz succeeds."),
        ("leader", leader, "Whether this is the controller that holds the lease."),
    ] {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let (name, value) = (format!("bpfapp_sync_{name}"), number.get());
        let _ = writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}");
    }
    page
}

fn answer(path: &str) -> Response<String> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, metrics()),
        "/readyz" if METRICS.ready.get() == 0 => {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into())
        }
        "/readyz" | "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "There are /healthz, /readyz and /metrics.\n".into()),
    };
    let response = Response::builder().status(status);
    response.header("content-type", "text/plain; version=0.0.4").body(body).unwrap_or_default()
}

/// It runs on the thread that does all else, so an answer shows that that is not stuck.
pub async fn serve(listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = service_fn(async |request: hyper::Request<_>| {
            Ok::<_, Infallible>(answer(request.uri().path()))
        });
        let mut server = http1::Builder::new();
        let connection = server
            .keep_alive(false)
            .max_buf_size(8192)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            // A client that is slow or has gone is no news.
            let _ = timeout(PATIENCE, connection).await;
            drop(place);
        });
    }
}
