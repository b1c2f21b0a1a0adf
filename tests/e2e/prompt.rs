//! What the workspace adds to the system prompt.

use std::path::Path;

use cheliped::store::Clock;
use serde_json::{Value, json};

use crate::world::*;

fn write(root: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), text).unwrap();
    }
}

async fn start(root: &Path, agent: Value, worker: Value) -> World {
    World::new(json!({ "agents": { "defaults": { "workspace": root.join("w") }, "entries": { "main": agent } }, "worker": worker })).await
}

async fn system(world: &World, params: Value) -> String {
    world.agent(&world.model_calls().to_string(), params).await.unwrap();
    world.last_request().system
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_run_gets_its_files_and_the_bytes_stay_the_same() {
    let home = tempfile::tempdir().unwrap();
    write(
        home.path(),
        &[
            ("w/AGENTS.md", "\u{feff}rules\r\n"),
            ("w/SOUL.md", "soul"),
            ("w/MEMORY.md", "private"),
            ("w/app/Cargo.toml", ""),
        ],
    );
    let world = start(home.path(), json!({ "instructions": "You are Pinchy." }), json!({})).await;
    let first = system(&world, json!({})).await;
    assert!(first.starts_with("You are Pinchy.\n\n") && !first.contains("personal assistant"));
    assert!(
        first.contains(
            "[\"app\"]\n\n# AGENTS.md\nrules\n\n# SOUL.md\nsoul\n\n# MEMORY.md\nprivate\n\nToday is "
        ),
        "{first}"
    );
    pass(60).await;
    assert_eq!(system(&world, json!({})).await, first);

    for (params, files) in [
        (json!({ "sessionKey": "irc:group:1" }), [true, true, false]),
        (json!({ "sessionKey": "subagent:1" }), [true, false, false]),
        (json!({ "bootstrapContextMode": "lightweight" }), [false; 3]),
        (json!({ "promptMode": "minimal" }), [false; 3]),
    ] {
        let prompt = system(&world, params).await;
        assert_eq!(["rules", "soul", "private"].map(|text| prompt.contains(text)), files);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_is_told_the_day_in_the_users_zone() {
    let world =
        World::new(json!({ "agents": { "defaults": { "userTimezone": "Pacific/Auckland" } } }))
            .await;
    let zone = world.parts.config.user_zone();
    let mut days = Vec::new();
    for _ in 0..2 {
        let time = cheliped::sessions::local_time(world.parts.clock.now(), &zone);
        let (day, _) = time.rsplit_once('T').unwrap();
        let prompt = system(&world, json!({})).await;
        assert!(prompt.ends_with(&format!("Today is {day} in Pacific/Auckland.")), "{prompt}");
        days.push(day.to_owned());
        pass(86_400).await;
    }
    assert_ne!(days[0], days[1]);
}

#[tokio::test(start_paused = true)]
async fn files_are_cut_to_their_caps_with_a_notice() {
    let home = tempfile::tempdir().unwrap();
    write(
        home.path(),
        &[
            ("w/SOUL.md", &"蟹".repeat(9000)),
            ("w/USER.md", &"🦀".repeat(9000)),
            ("w/MEMORY.md", &"é".repeat(9000)),
        ],
    );
    let world = start(
        home.path(),
        json!({}),
        json!({ "bootstrapMaxChars": 5000, "bootstrapTotalMaxChars": 9500 }),
    )
    .await;
    let prompt = system(&world, json!({})).await;
    assert_eq!(
        ["蟹", "🦀", "é", "[Cut here.", "does not have this file"]
            .map(|text| prompt.matches(text).count()),
        [5000, 4000, 500, 3, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn skills_are_listed_by_precedence_without_their_bodies() {
    let home = tempfile::tempdir().unwrap();
    write(
        home.path(),
        &[
            (
                "w/skills/a/SKILL.md",
                "---\r\nname: 'tides'\r\ndescription: >-\r\n  High and\r\n  low: water\r\nother: x\r\n---\r\nbody",
            ),
            ("w/skills/broken/SKILL.md", "no front matter, description: x"),
            ("w/.skills/stale/SKILL.md", "---\ndescription: stale\n---"),
            ("shared/tides/SKILL.md", "---\ndescription: loses\n---"),
            ("shared/moon/SKILL.md", "---\ndescription: \"Phases\"\n---"),
        ],
    );
    let skills = ["../../given", "..", "bad name"]
        .map(|name| json!({ "name": name, "content": "---\ndescription: Given\n---" }));
    let world = start(
        home.path(),
        json!({ "providedSkills": skills }),
        json!({ "skillDirs": [home.path().join("shared")], "skipBootstrap": true }),
    )
    .await;
    let moon = home.path().join("shared/moon/SKILL.md");
    assert_eq!(
        system(&world, json!({}))
            .await
            .split_once("already.\n")
            .unwrap()
            .1
            .split("\n\n")
            .next()
            .unwrap(),
        format!(
            "- given: Given (.skills/given/SKILL.md)\n- moon: Phases ({})\n- tides: High and low: water (skills/a/SKILL.md)",
            moon.display()
        )
    );
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn a_link_carries_nothing_from_outside_into_the_prompt() {
    let home = tempfile::tempdir().unwrap();
    write(home.path(), &[("secret", "hidden"), ("w/real", "inside")]);
    std::os::unix::fs::symlink("../secret", home.path().join("w/MEMORY.md")).unwrap();
    std::os::unix::fs::symlink("real", home.path().join("w/SOUL.md")).unwrap();
    let prompt = system(&start(home.path(), json!({}), json!({})).await, json!({})).await;
    assert!(prompt.contains("inside") && !prompt.contains("hidden"));
}

#[tokio::test]
async fn a_project_among_many_folders_comes_and_goes_by_the_next_turn() {
    let home = tempfile::tempdir().unwrap();
    let at = |name: &str| home.path().join("w").join(name);
    (0..200).for_each(|folder| std::fs::create_dir_all(at(&format!("d{folder}"))).unwrap());
    let world = start(home.path(), json!({}), json!({})).await;
    let expect = async |projects: &str| {
        // Right after the edit, and then with file times that are old enough to be relied on.
        for _ in 0..3 {
            let prompt = system(&world, json!({})).await;
            let listed =
                prompt.lines().find_map(|it| it.strip_prefix("Projects in your workspace: "));
            assert_eq!(listed.unwrap_or_default(), projects);
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
        }
    };
    expect("").await;
    write(home.path(), &[("w/notes.md", ""), ("w/d7/Cargo.toml", "")]);
    expect(r#"["d7"]"#).await;
    std::fs::rename(at("d7/Cargo.toml"), at("d9/Cargo.toml")).unwrap();
    expect(r#"["d9"]"#).await;
    std::fs::rename(at("d9"), at("d8")).unwrap();
    expect(r#"["d8"]"#).await;
}
