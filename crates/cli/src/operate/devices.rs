//! `cheliped devices`.

use cheliped::store::{Clock, SystemClock};
use cheliped::wire::{
    DeviceInfo, DeviceList, DevicePairApproveParams, DevicePairListParams, DevicePairRejectParams,
    DevicePairRemoveParams,
};
use clap::Subcommand;

use crate::client::Client;
use crate::output::{Output, Table, ago, excerpt};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Show the devices that wait for approval, and those that have it
    List,
    /// Let a waiting device in, with the scopes that it asked for
    Approve { request: String },
    /// Turn a waiting device away
    Reject { request: String },
    /// Take a device's approval back, and close its connections
    Remove { device: String },
}

impl Action {
    pub(super) async fn run(self, mut client: Client, output: Output) -> anyhow::Result<()> {
        match self {
            Self::List => {
                let list = client.call(DevicePairListParams::new()).await?;
                output.print(&list, tables(&list))
            }
            Self::Approve { request } => {
                let approved = client.call(DevicePairApproveParams::new(request)).await?;
                let device = &approved.device.device;
                output.print(
                    &approved,
                    format!("Approved {} for {}.", device.device_id, scopes(device)),
                )
            }
            Self::Reject { request } => {
                let rejected = client.call(DevicePairRejectParams::new(request)).await?;
                output.print(&rejected, format!("Rejected {}.", rejected.device_id))
            }
            Self::Remove { device } => {
                let removed = client.call(DevicePairRemoveParams::new(device)).await?;
                output.print(&removed, format!("Removed {}.", removed.device_id))
            }
        }
    }
}

fn tables(list: &DeviceList) -> String {
    let row = |id: &str, since, device: &DeviceInfo| {
        let name = excerpt(device.display_name.as_ref().unwrap_or(&device.client_id));
        let address = device.remote_ip.clone().unwrap_or_default();
        [id.into(), ago(since, SystemClock.now()), address, scopes(device), name]
    };
    let pending = list.pending.iter().map(|it| row(&it.request_id, it.ts, &it.device));
    let paired =
        list.paired.iter().map(|it| row(&it.device.device_id, it.approved_at_ms, &it.device));
    [
        Table::new(["REQUEST", "ASKED", "ADDRESS", "SCOPES", "NAME"], pending)
            .or("No device waits for approval."),
        Table::new(["DEVICE", "APPROVED", "ADDRESS", "SCOPES", "NAME"], paired)
            .or("No device is approved."),
    ]
    .join("\n")
}

/// Whole, so that an operator sees all that they approve.
fn scopes(device: &DeviceInfo) -> String {
    device.scopes.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}
