//! Tool sources as commands.

use std::sync::Arc;

use async_trait::async_trait;
use cheliped_plugin::{
    Commands, ToolContext, ToolError, ToolOutput, ToolSource, ToolSpec, Toolset,
};
use serde_json::json;
use tokio::sync::Barrier;

use crate::bench::Bench;

struct Mail(Barrier);

#[async_trait]
impl ToolSource for Mail {
    async fn toolset(&self, _: &ToolContext) -> Arc<Toolset> {
        let mut set = Toolset::default();
        set.tools = ["echo", "meet", "fail"].map(|name| ToolSpec::new(name, "", json!({}))).into();
        set.into()
    }

    async fn call(&self, tool: &str, args: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        if tool == "meet" {
            self.0.wait().await;
        }
        if tool == "fail" { Err(ToolError::new("bounced")) } else { Ok(args.into()) }
    }
}

fn bench() -> Bench {
    let mut bench = Bench::new(json!({}));
    bench.context.commands = Commands::of("mail", Mail(Barrier::new(3)));
    bench
}

#[tokio::test]
async fn a_source_is_a_program() {
    let bench = bench();
    for (command, expected) in [
        ("echo 蟹 | mail echo | mail echo", "蟹"),
        ("mail echo --schema", "{}"),
        ("mail fail 2>&1 >/dev/null", "bounced\n\n(Command exited with code 1)"),
        ("for n in 1 2 3; do echo $n | mail meet & done | sort", "1\n2\n3"),
        ("for n in $(seq 20); do echo $n | mail echo & done | sort -u | grep -c .", "20"),
        ("seq 100000 | mail echo | tail -n 1", "100000"),
        ("yes | mail echo", "the input is larger than 1 MiB\n\n(Command exited with code 1)"),
    ] {
        assert_eq!(bench.sh(command).await, expected, "{command}");
    }
}

#[tokio::test]
async fn it_works_in_the_background() {
    let bench = bench();
    let id = bench.start("mail echo --schema > schema; mail echo; cat schema").await;
    bench.process(json!({ "action": "write", "sessionId": id, "data": "later" })).await.unwrap();
    assert_eq!(bench.finish(&id).await, "later\n{}");
}

#[tokio::test]
async fn the_gateway_follows_no_link_in_the_folder_of_calls() {
    let bench = bench();
    let secret = bench.write("secret", "mail\0echo\0hidden");
    let command = format!(
        "cd $TMPDIR/../calls; ln -s {secret} 1.request; ln -s {secret} 2.reply; mkfifo 1.reply
         exec 3<>1.reply; printf %010d 2 1 > bell; head -n 1 <&3; echo still | mail echo"
    );
    assert_eq!(bench.sh(&command).await, "error\nstill");
    assert_eq!(std::fs::read_to_string(secret).unwrap(), "mail\0echo\0hidden");
}
