//! The sockets that a gateway listens on.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use cheliped::config::TlsFiles;
use cheliped::gateway::{HttpServer, Tls};
use tokio::net::TcpListener;

pub(crate) struct Listeners {
    configured: TcpListener,
    tls: Option<(TlsFiles, Tls)>,
    /// For this machine's commands, if they cannot use the other one in plain text on loopback.
    local: Option<TcpListener>,
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

impl Listeners {
    pub(crate) async fn bind(address: SocketAddr, tls: Option<TlsFiles>) -> anyhow::Result<Self> {
        let tls = match tls {
            Some(files) => Some(files.open().await.map(|tls| (files, tls)).context("gateway.tls")?),
            None => None,
        };
        let configured = bind(address).await?;
        let address = configured.local_addr()?;
        tracing::info!("listening on {}://{address}", if tls.is_some() { "wss" } else { "ws" });
        let local_port = match address.ip() {
            _ if tls.is_some() => Some(0),
            ip if ip.is_loopback() || ip.is_unspecified() => None,
            _ => Some(address.port()),
        };
        let local = match local_port {
            Some(port) => Some(bind((Ipv4Addr::LOCALHOST, port).into()).await?),
            None => None,
        };
        Ok(Self { configured, tls, local })
    }

    /// The address for this machine's commands.
    pub(crate) fn local_address(&self) -> anyhow::Result<SocketAddr> {
        let mut address = self.local.as_ref().unwrap_or(&self.configured).local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Ok(address)
    }

    /// Serves until the gateway is shut down.
    pub(crate) async fn serve(self, server: HttpServer) {
        if let Some(local) = self.local {
            tokio::spawn(server.clone().serve(local));
        }
        match self.tls {
            None => server.serve(self.configured).await,
            Some((files, tls)) => tokio::select! {
                () = server.serve_tls(self.configured, tls.clone()) => {}
                never = files.follow(&tls) => match never {},
            },
        }
    }
}
