//! `cheliped console`.

use anyhow::ensure;
use cheliped::config::Config;
use cheliped::console::login_link;

use crate::client::Client;
use crate::host::address_file;
use crate::output::Output;

pub(super) async fn run(config: &Config, output: Output) -> anyhow::Result<()> {
    ensure!(config.endpoints.has_console(), "gateway.http.endpoints.console.enabled is false");
    // A link is only of use if the gateway runs, and has this token.
    Client::to_running(config).await?;
    let address = tokio::fs::read_to_string(address_file(&config.state_dir)).await?;
    let link = format!("http://{address}{}", login_link(&config.server.token));
    output.print(&link, &link)
}
