//! Sealstone's notary in an SGX enclave. `sealstone host` starts it, and passes its connections on.

use std::error::Error;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use sealstone_cloud::AnchorSettings;
use sealstone_notary::Notary;
use sealstone_sgx::Sgx;

/// The owner's public key in hexadecimal. It is part of the measurement.
const OWNER: Option<&str> = option_env!("SEALSTONE_NOTARY_OWNER");

fn main() {
    if let Err(error) = run() {
        eprintln!("sealstone-notary: {error}");
        std::process::exit(1);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let owner = OWNER.ok_or("it has no owner; build it with `cargo xtask notary`")?.parse()?;
    let tee = Sgx::new()?;
    let link = tee.host_link()?;
    let tee = tee.quoter(link.clone());
    let anchor_from_settings = {
        let link = link.clone();
        move |settings: &[u8]| AnchorSettings::from_json(settings)?.connector(link.clone()).anchor()
    };
    let mut notary = Notary::new(tee, link.clone(), owner, anchor_from_settings)?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    // It has one store to serve, so one connection at a time will do.
    let serve = move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) => _ = notary.serve(stream),
                // The host may be out of file descriptors.
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
    };
    thread::Builder::new().spawn(serve)?;

    // This returns only when the host has gone.
    let _ = link.announce(port);
    Err("its host has gone".into())
}
