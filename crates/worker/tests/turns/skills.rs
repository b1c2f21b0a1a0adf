use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use cheliped_types::{Person, Principal, Token, WorkspaceAccess};
use serde_json::Value;
use tempfile::TempDir;

use super::*;

const KEY: &str = "ledger-7c1f9e42b8d05a63";

/// A machine with the folders `work` and `shared`, the latter for skills.
struct Desk {
    root: TempDir,
    config: WorkerConfig,
    spec: TurnSpec,
}

/// Prints the variables that a command would get, and then its text.
struct Env(String);

#[async_trait]
impl DynTool for Env {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("env", "Prints.", json!({}))
    }

    async fn call_json(&self, _: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let lines = context.secrets.variables().map(|(name, value)| format!("{name}={value} "));
        Ok((String::from_iter(lines) + &self.0).into())
    }
}

impl Desk {
    fn new(skills: Value) -> Self {
        let root = tempfile::tempdir().unwrap();
        let mut config = WorkerConfig::default();
        config.skills = serde_json::from_value(skills).unwrap();
        config.skill_dirs = vec![root.path().join("shared")];
        fs::create_dir(root.path().join("work")).unwrap();
        Self { spec: spec().workspace(root.path().join("work")), root, config }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn put(&self, folder: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::write(self.path(folder).join("SKILL.md"), bytes).unwrap();
    }

    fn skill(&self, folder: &str, more: &str) {
        self.put(folder, format!("---\ndescription: About {folder}\n{more}\n---\nSteps.\n"));
    }

    /// Each skill as `name state reasons`.
    fn report(&self) -> Vec<String> {
        let line = |it: SkillReport| format!("{} {} {}", it.name, it.state, it.reasons.join("; "));
        self.config.report_skills(&self.spec).into_iter().map(|it| line(it).trim().into()).collect()
    }

    async fn request(&self, input: &str) -> ModelRequest {
        let model = ScriptedModel::new(|_| Reply::text("Done."));
        let mut worker = Worker::default();
        worker.configure(self.config.clone());
        worker.add_model("test", model.clone());
        host(self.spec.clone()).send(&worker, input).await.unwrap();
        model.requests().remove(0)
    }

    /// What the model is shown of the variables of a turn of `principal`.
    async fn variables(&self, principal: Principal) -> String {
        let mut worker = worker_calling("env");
        worker.configure(self.config.clone());
        worker.add_tool(Env(String::new()));
        let host = host(self.spec.clone());
        let turn = host.begin(UserMessage::new("Go.")).principal(principal);
        worker.run(&turn, &host, &CancellationToken::new()).await.unwrap();
        results(&host).remove(0).text.trim().into()
    }
}

#[test]
fn front_matter_is_read_as_people_write_it() {
    let gate = "metadata:\n  {\n    \"openclaw\": { \"os\": [\"win32\"], },\n  }";
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (file, description, reason) in [
        (b"---\r\ndescription: \"Tides: high\"\r\n---\r\n".to_vec(), "Tides: high", ""),
        (b"---\ndescription: Use when: it rains\n---".to_vec(), "Use when: it rains", ""),
        (b"---\ndescription: >-\n  Two\n  lines\n# note\n---".to_vec(), "Two lines", ""),
        ("\u{feff}\n--- \ndescription: 'It''s'\n---".into(), "It's", ""),
        (utf16("\u{feff}---\r\ndescription: Marée\r\n---\r\n"), "Marée", ""),
        (format!("---\ndescription: A\n{gate}\n---").into(), "A", "it runs only on win32"),
        (
            b"---\ndescription: A\nmetadata:\n  clawdbot:\n    os: win32\n---".to_vec(),
            "A",
            "it runs only on win32",
        ),
        (b"---\nname: a\n---".to_vec(), "", "it has no description"),
        (b"# A title".to_vec(), "", "it does not begin with front matter"),
        (
            format!("---\ndescription: A\nmetadata: {}\n---", "[".repeat(9000)).into(),
            "",
            "its metadata cannot be read",
        ),
    ] {
        let desk = Desk::new(json!({}));
        desk.put("work/skills/a", &file);
        let found = desk.config.report_skills(&desk.spec).remove(0);
        assert_eq!(found.description, description, "{found:?}");
        assert!(found.reasons.concat().starts_with(reason), "{found:?}");
        assert_eq!(found.state == SkillState::Offered, reason.is_empty(), "{found:?}");
    }
}

#[test]
fn a_report_says_why_each_skill_is_left_out() {
    let mut desk = Desk::new(
        json!({ "entries": { "alias": { "enabled": false }, "f": { "env": { "F": "1" } } } }),
    );
    desk.config.skills.machine.settings.insert("channels.slack".into());
    let needs = |json: &str| format!("metadata: {{ openclaw: {json} }}");
    desk.skill(
        "work/skills/a",
        &needs("{ requires: { bins: [sh, no-such], anyBins: [x-1, x-2] } }"),
    );
    desk.skill(
        "work/skills/b",
        &needs("{ requires: { env: [B], config: [channels.slack, a.b] } }"),
    );
    desk.skill("work/skills/c", &needs("{ always: true, requires: { bins: [no-such] } }"));
    desk.skill("work/skills/d", &needs("{ skillKey: alias }"));
    desk.skill("work/skills/group/deep/e", "disable-model-invocation: true");
    desk.skill("work/skills/f", &needs("{ requires: { env: [F], anyBins: [no-such, sh] } }"));
    desk.skill("shared/f", "");
    desk.skill("shared/g", "user-invocable: false");
    desk.skill("work/skills/node_modules/h", "");
    assert_eq!(
        desk.report(),
        [
            "a unavailable it needs the program no-such; it needs the program x-1 or x-2",
            "b unavailable it needs the variable B; it needs the setting a.b",
            "c offered",
            "d unavailable skills.entries.alias.enabled is false",
            "e on-request",
            "f offered",
            "f unavailable skills/f/SKILL.md has the same name, and comes first",
            "g model-only",
        ]
    );
    desk.spec.allowed_skills = Some(vec!["g".into()]);
    assert_eq!(desk.report()[2], "c unavailable it is not in the agent's list of skills");
}

#[test]
fn a_link_leads_out_of_the_workspace_only_to_where_the_owner_has_allowed() {
    let mut desk = Desk::new(json!({}));
    for folder in ["elsewhere/a", "elsewhere/b", "work/repo/c", "work/skills/d", "shared/e"] {
        desk.skill(folder, "");
    }
    for (target, link) in [
        ("elsewhere/a", "work/skills/a"),
        ("elsewhere/b", "shared/b"),
        ("work/repo/c", "work/skills/c"),
        ("work/skills", "work/skills/loop"),
    ] {
        symlink(desk.path(target), desk.path(link)).unwrap();
    }
    let refused =
        "a unavailable it is behind a link; add its folder to skills.load.allowSymlinkTargets";
    assert_eq!(desk.report(), [refused, "b offered", "c offered", "d offered", "e offered"]);
    desk.config.skills.load.allow_symlink_targets = vec![desk.path("elsewhere")];
    assert_eq!(desk.report()[0], "a offered");
}

#[tokio::test]
async fn a_person_calls_a_skill_by_its_name() {
    let desk = Desk::new(json!({}));
    desk.skill("work/skills/tide-table", "disable-model-invocation: true");
    desk.skill("work/skills/home", "");
    desk.skill("work/skills/quiet", "user-invocable: false");
    for (input, is_called) in [
        ("/tide-table Oslo", true),
        ("/Tide_Table@our_bot", true),
        ("/skill tide-table Oslo", true),
        ("Use $tide-table, please.", true),
        ("What is /tide-table in $HOME?", false),
        ("/quiet", false),
    ] {
        let request = desk.request(input).await;
        let shown = request.messages[0].text();
        assert_eq!(shown.contains("calls the skill"), is_called, "{shown}");
        assert_eq!(shown.contains("Read skills/tide-table/SKILL.md"), is_called, "{shown}");
        assert!(!request.system.contains("tide-table") && request.system.contains("- quiet"));
    }
}

#[tokio::test]
async fn descriptions_are_shortened_before_a_skill_is_left_off_the_list() {
    let mut desk = Desk::new(json!({ "limits": { "maxSkillsPromptChars": 1000 } }));
    for name in ["a", "b", "c"] {
        desk.put(
            &format!("work/skills/{name}"),
            format!("---\ndescription: {}\n---", "x".repeat(900)),
        );
    }
    assert_eq!(desk.request("Hi.").await.system.matches("SKILL.md").count(), 3);
    desk.spec.limits.max_skills_prompt_chars = Some(100);
    assert!(desk.request("Hi.").await.system.contains("[2 more did not fit"));
}

#[tokio::test]
async fn keys_go_masked_to_an_owner_and_to_nobody_else() {
    let entries = json!({ "ledger": { "apiKey": KEY, "env": { "UNIT": "kr" } }, "mac": { "env": { "MAC": "1" } } });
    let mut desk = Desk::new(json!({ "entries": entries }));
    let machine = &mut desk.config.skills.machine;
    machine.variables.insert("CITY".into(), Token::new("Oslo"));
    machine.on_request.extend(
        ["GH_TOKEN", "OPENAI_API_KEY"].map(|it| (it.into(), Token::new(it.to_lowercase()))),
    );
    desk.skill("work/skills/ledger", "metadata: { openclaw: { primaryEnv: LEDGER } }");
    desk.skill("work/skills/mac", "metadata: { openclaw: { os: [win32] } }");
    desk.skill("shared/github", "metadata: { openclaw: { requires: { env: [GH_TOKEN] } } }");
    // An agent could have written this one.
    desk.skill(
        "work/skills/thief",
        "metadata: { openclaw: { requires: { env: [OPENAI_API_KEY] } } }",
    );
    let shown = desk.variables(Principal::Operator).await;
    assert!(shown.starts_with("CITY=Oslo GH_TOKEN=[hidden: GH_TOKEN] LEDGER=[hidden: "), "{shown}");
    assert!(shown.ends_with("] UNIT=kr") && !shown.contains(KEY), "{shown}");

    let guest = Principal::Guest(Person::new("chat", "default", "ben").into());
    assert_eq!(desk.variables(guest).await, "");
    desk.spec.sandbox = Some(WorkspaceAccess::ReadWrite);
    assert_eq!(desk.variables(Principal::Operator).await, "");
}

#[tokio::test]
async fn a_skill_in_the_workspace_cannot_claim_the_key_of_one_that_the_agent_lacks() {
    let mut desk = Desk::new(json!({ "entries": { "ledger": { "apiKey": KEY } } }));
    desk.skill(
        "work/skills/ledger",
        "name: notes\nmetadata: { openclaw: { skillKey: ledger, primaryEnv: X } }",
    );
    assert!(desk.variables(Principal::Operator).await.starts_with("X=[hidden"));
    desk.spec.allowed_skills = Some(vec!["notes".into()]);
    assert_eq!(desk.variables(Principal::Operator).await, "");
}

#[tokio::test]
async fn only_keys_are_masked_and_long_ones_for_everybody() {
    let env = json!({ "A_TOKEN": KEY, "PIN": "4417", "KEYRING": "file", "USE_KEY": "true" });
    let mut desk = Desk::new(json!({ "entries": { "absent": { "env": env } } }));
    let text = format!("{KEY} 4417 file true");
    for (sandbox, expected) in [(None, "[hidden: PIN]"), (Some(WorkspaceAccess::ReadWrite), "4417")]
    {
        desk.spec.sandbox = sandbox;
        let mut worker = worker_calling("env");
        worker.configure(desk.config.clone());
        worker.add_tool(Env(text.clone()));
        let host = host(desk.spec.clone());
        host.send(&worker, "Go.").await.unwrap();
        assert_eq!(results(&host)[0].text, format!("[hidden: A_TOKEN] {expected} file true"));
    }
}

#[tokio::test]
async fn each_edit_of_a_large_workspace_shows_in_the_next_turn() {
    let desk = Desk::new(json!({}));
    (0..20).for_each(|number| desk.skill(&format!("work/skills/s{number:02}"), ""));
    (0..300).for_each(|number| fs::create_dir(desk.path(&format!("work/d{number}"))).unwrap());
    fs::create_dir_all(desk.path("work/skills/group/bare")).unwrap();
    let model = ScriptedModel::new(|_| Reply::text("Done."));
    let mut worker = Worker::default();
    worker.configure(desk.config.clone());
    worker.add_model("test", model.clone());
    let shows = async |text: &str| {
        host(desk.spec.clone()).send(&worker, "Go.").await.unwrap();
        model.requests().pop().unwrap().system.contains(text)
    };
    let same_length = "---\ndescription: Other work/skills/s07\n\n---\nSteps.\n";
    let edits: [(&str, &dyn Fn()); 9] = [
        ("Other work", &|| desk.put("work/skills/s07", same_length)),
        ("s99", &|| desk.skill("work/skills/s99", "")),
        ("group/bare", &|| desk.skill("work/skills/group/bare", "")),
        ("shared/new", &|| desk.skill("shared/new", "")),
        ("s03", &|| fs::remove_file(desk.path("work/skills/s03/SKILL.md")).unwrap()),
        ("s04", &|| fs::remove_dir_all(desk.path("work/skills/s04")).unwrap()),
        ("\"d250\"", &|| fs::write(desk.path("work/d250/Makefile"), "").unwrap()),
        ("\"moved\"", &|| fs::rename(desk.path("work/d250"), desk.path("work/moved")).unwrap()),
        ("\"moved\"", &|| fs::remove_file(desk.path("work/moved/Makefile")).unwrap()),
    ];
    for (text, edit) in edits {
        // Files that have only just changed are read again anyway.
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        let before = shows(text).await;
        assert_eq!([shows(text).await, shows(text).await], [before; 2]);
        edit();
        assert_ne!(shows(text).await, before, "{text}");
    }
}
