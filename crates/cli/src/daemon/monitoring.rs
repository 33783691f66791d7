//! Answers `/metrics`, `/health` and `/writer`, for `serve` and for an enclave's `host`.

use std::net::{SocketAddr, TcpListener};

use sealstone_server::monitoring::Summary;

use super::http::{self, Response};
use super::sockets;
use crate::failure::Failure;
use crate::output::note;

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const OK: &str = "200 OK";
const UNAVAILABLE: &str = "503 Service Unavailable";

/// Serves on another thread. `summary` is told whether the metrics are needed.
pub fn serve(
    (listener, address): (TcpListener, SocketAddr),
    summary: impl Fn(bool) -> Summary + Send + Sync + 'static,
) -> Result<(), Failure> {
    let respond = move |path: &str| match path {
        "/health" => match summary(false).failure {
            None => Response::line(OK, "ok"),
            Some(kind) => Response::line(UNAVAILABLE, &kind),
        },
        "/writer" if summary(false).is_writer => Response::line(OK, "writer"),
        "/writer" => Response::line(UNAVAILABLE, "not the writer"),
        "/metrics" => {
            Response { status: OK, content_type: METRICS_TYPE, body: summary(true).metrics }
        }
        _ => Response::line("404 Not Found", "ask for /metrics, /health or /writer"),
    };
    sockets::spawn(move || http::serve(&listener, respond))?;
    note(&format!("serving metrics on {address}"));
    Ok(())
}
