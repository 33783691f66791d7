//! TCP keepalive. A subscriber or a blocked client may be silent for ever, so nothing else would notice that
//! its machine has gone.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

/// As in Redis.
const IDLE_TIME: Duration = Duration::from_secs(300);

pub(crate) fn enable(stream: &TcpStream) -> io::Result<()> {
    SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIME))
}
