//! What the commands of a guest reach.

use std::fs;

use cheliped_types::Principal;
use serde_json::json;

use crate::bench::{Isolation, on_both_paths};

async fn a_guest_reaches_its_own_folder_and_the_agents_public_files_alone(isolation: Isolation) {
    let mut bench = isolation.bench(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    let role = bench.write("work/AGENTS.md", "role\n");
    let skill = bench.write("work/skills/tides/SKILL.md", "skill\n");
    let memory = bench.write("work/MEMORY.md", "hidden");
    let note = bench.write("work/.guests/bob/note", "hidden");
    let state = |path: &String| {
        let metadata = fs::metadata(path).unwrap();
        (fs::read(path).unwrap(), metadata.permissions(), metadata.modified().unwrap())
    };
    let files = [role, skill, memory, note];
    let before = files.each_ref().map(state);
    bench.become_guest("ann");

    let allowed = "echo own > note; cat ../../AGENTS.md ../../skills/*/SKILL.md note";
    assert_eq!(bench.sh(allowed).await, "role\nskill\nown");
    let mut refused = vec!["ls ../..".to_owned(), "ls ..".into(), "ls ../bob".into()];
    refused.extend(["echo > ../bob/new".into(), "chmod 777 ../bob".into()]);
    for file in ["../../MEMORY.md", "../bob/note"] {
        refused.extend([format!("cat {file}"), format!("ln -sf {file} link; cat link")]);
    }
    for file in ["../../MEMORY.md", "../bob/note", "../../AGENTS.md", "../../skills/*/SKILL.md"] {
        refused.extend([
            format!("ln {file} hard"),
            format!("echo x >> {file}"),
            format!("mv {file} ../bob/moved"),
            format!("rm -f {file}"),
            format!("chmod 777 {file}"),
            format!("chown $(id -u) {file}"),
            format!("touch -c -d 2001-01-01 {file}"),
        ]);
    }
    for command in refused {
        let output = bench.sh(&command).await;
        let is_refused = output.contains("exited with") && !output.contains("hidden");
        assert!(is_refused, "{command}: {output}");
    }
    assert_eq!(files.each_ref().map(state), before);
}

async fn a_guest_sees_only_its_own_background_commands(isolation: Isolation) {
    let mut bench = isolation.bench(json!({}));
    if !bench.has_sandbox().await {
        return;
    }
    let mut others = vec![bench.start("cat").await];
    let list = json!({ "action": "list" });
    for guest in ["ann", "bob"] {
        bench.become_guest(guest);
        let own = bench.start("cat").await;
        assert_eq!(bench.process(list.clone()).await.unwrap(), format!("{own} running: cat\n"));
        for id in &others {
            let write = json!({ "action": "write", "sessionId": id, "data": "x" });
            assert!(bench.process(write).await.is_err());
        }
        others.push(own);
    }
    bench.context.principal = Principal::Operator;
    assert_eq!(bench.process(list).await.unwrap().lines().count(), 3);
}

on_both_paths!(
    a_guest_reaches_its_own_folder_and_the_agents_public_files_alone,
    a_guest_sees_only_its_own_background_commands,
);
