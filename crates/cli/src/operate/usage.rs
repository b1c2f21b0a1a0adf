//! `cheliped usage`.

use cheliped::wire::{PeriodUsage, SpendingParams};

use crate::client::Client;
use crate::output::{Output, Table, usage};

pub(super) async fn run(mut client: Client, output: Output) -> anyhow::Result<()> {
    let report = client.call(SpendingParams::new()).await?;
    let rows = (report.spenders.iter())
        .map(|it| [it.spender.clone(), period(&it.today), period(&it.this_month), usage(it.total)]);
    output.print(&report, Table::new(["SPENDER", "TODAY", "THIS MONTH", "EVER"], rows))
}

fn period(period: &PeriodUsage) -> String {
    let caps = [
        period.max_tokens.map(|tokens| format!("{tokens} tokens")),
        period.max_usd.map(|usd| format!("${usd}")),
    ];
    match caps.into_iter().flatten().reduce(|tokens, usd| tokens + ", " + &usd) {
        Some(caps) => format!("{} (cap: {caps})", usage(period.used)),
        None => usage(period.used),
    }
}
