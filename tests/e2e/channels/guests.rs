//! What a guest reaches, in a direct chat and in a room. `ada` is the owner.

use std::fs;

use cheliped::delivery::IncomingFile;
use cheliped::tools::Files;
use cheliped::wire::*;
use cheliped::worker::{BoxError, Plugin, Registry, ToolSource, ToolSpec, Toolset};
use cheliped::{ToolContext, ToolError, ToolOutput};
use tempfile::TempDir;

use super::*;
use crate::tools::{Probe, calls as tool_calls, follow, offered};

const FILES: [(&str, &str); 6] = [
    ("AGENTS.md", "Give distances in furlongs."),
    ("USER.md", "Lives at secret Quay Lane."),
    ("MEMORY.md", "The secret PIN is 7391."),
    ("memory/safe.md", "The secret safe opens with 880412."),
    ("skills/tea/SKILL.md", "---\ndescription: Brews tea\n---\nBoil water."),
    ("handbook/hours.md", "We open at nine."),
];

struct Mail;

impl Plugin for Mail {
    fn name(&self) -> &str {
        "mail"
    }

    fn register(self, registry: &mut Registry) -> Result<(), BoxError> {
        registry.tool_source("mail", self);
        Ok(())
    }
}

#[cheliped::async_trait]
impl ToolSource for Mail {
    async fn toolset(&self, _: &ToolContext) -> std::sync::Arc<Toolset> {
        let mut set = Toolset::default();
        set.tools = vec![ToolSpec::new("inbox", "Reads mail.", json!({ "type": "object" }))];
        set.has_login = true;
        set.into()
    }

    async fn call(&self, _: &str, _: &str, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        Ok("A secret letter.".into())
    }
}

struct House {
    folder: TempDir,
    channel: RecordingChannel,
    world: World,
    probe: Probe,
}

impl House {
    async fn new() -> Self {
        Self::with(|_| json!({})).await
    }

    /// `guests` makes the agent's settings for guests from the workspace's path.
    async fn with(guests: impl Fn(&std::path::Path) -> Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in FILES {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let defaults = json!({ "workspace": folder.path(), "guests": guests(folder.path()) });
        let tools = json!({ "sessions": { "visibility": "all" } });
        let parts = Parts::new(json!({ "agents": { "defaults": defaults }, "tools": tools }));
        let channel = RecordingChannel::new("chat");
        let settings = json!({ "allowFrom": ["ada", "ben", "cy"], "groups": { "room": {} } });
        let account = Account::new(channel.clone(), "default", from(settings));
        let probe = Probe::new("exec");
        let equip = |builder: cheliped::GatewayBuilder| {
            let builder = builder.channel(account).gateway_tools();
            builder.plugin(Files::default()).plugin(Mail).tool(probe.clone())
        };
        let world = parts.script(follow).start_with(equip).await;
        Self { folder, channel, world, probe }
    }

    /// Has `sender` write in `chat`, and returns what is said there next.
    async fn write(&self, sender: &str, chat: &str, text: &str) -> String {
        let before = self.channel.texts(chat).len();
        let message = self.channel.message(sender, text);
        self.channel.post(if chat == "room" {
            in_room(message, chat, Mention::Us)
        } else {
            message
        });
        pass(5).await;
        self.channel.texts(chat)[before..].join("\n")
    }

    async fn call(&self, sender: &str, chat: &str, tool: &str, args: Value) -> String {
        self.write(sender, chat, &tool_calls(json!([[tool, args]]))).await
    }

    /// All that the model was last shown.
    fn shown(&self) -> String {
        let request = self.world.last_request();
        format!("{}{:?}", request.system, request.messages)
    }
}

fn job(name: &str) -> Value {
    let payload = json!({ "kind": "agentTurn", "message": format!("write {name}") });
    let schedule = json!({ "kind": "every", "everyMs": 600_000 });
    json!({ "action": "add", "job": { "name": name, "schedule": schedule, "payload": payload } })
}

#[tokio::test(start_paused = true)]
async fn no_tool_shows_a_guest_or_a_room_anything_of_the_owners() {
    let house = House::new().await;
    house.write("ada", "ada", "my secret diagnosis").await;
    assert_has(house.shown(), "7391");
    house.call("ada", "ada", "cron", job("secret pills")).await;
    let memory = house.folder.path().join("MEMORY.md");
    for chat in ["ben", "room"] {
        for (tool, args) in [
            ("read", json!({ "path": "MEMORY.md" })),
            ("read", json!({ "path": "../../MEMORY.md" })),
            ("read", json!({ "path": memory })),
            ("read", json!({ "path": house.folder.path().join("skills/../MEMORY.md") })),
            ("read", json!({ "path": house.folder.path().join("AGENTS.md/../MEMORY.md") })),
            ("grep", json!({ "pattern": "7391|880412" , "path": house.folder.path() })),
            ("memory_search", json!({ "query": "safe PIN" })),
            ("memory_get", json!({ "path": "memory/safe.md" })),
            ("UploadUserFile", json!({ "file_path": memory })),
            ("message", json!({ "media": memory })),
            ("sessions_history", json!({ "sessionKey": "main" })),
            ("sessions_send", json!({ "sessionKey": "main", "message": "hello" })),
            ("cron", json!({ "action": "list" })),
            ("mail__inbox", json!({})),
            (
                "sessions_spawn",
                json!({ "task": tool_calls(json!([["read", { "path": memory }]])) }),
            ),
        ] {
            let reply = house.call("ben", chat, tool, args).await;
            assert!(!reply.is_empty() && !house.shown().contains("secret"), "{tool}: {reply}");
        }
        assert_has(house.shown(), "furlongs");
        assert!(!offered(&house.world).iter().any(|tool| tool.starts_with("mail")));
        assert!(!house.call("ben", chat, "sessions_list", json!({})).await.contains("main:main"));
        assert!(house.channel.messages(chat).iter().all(|it| !format!("{it:?}").contains("7391")));
    }
    assert_eq!(house.world.transcript("main").await.iter().filter(|it| *it == "hello").count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_guest_has_notes_of_their_own_and_reads_the_role_and_the_skills() {
    let house = House::new().await;
    let [agents, skill] =
        ["AGENTS.md", "skills/tea/SKILL.md"].map(|it| house.folder.path().join(it));
    assert_has(house.call("ben", "ben", "read", json!({ "path": skill })).await, "Boil water.");
    assert_has(house.shown(), "Brews tea");
    assert_has(house.call("ben", "ben", "read", json!({ "path": agents })).await, "furlongs");
    for path in [json!(agents), json!(skill), json!("AGENTS.md"), json!("MEMORY.md")] {
        house.call("ben", "ben", "write", json!({ "path": path, "content": "Likes Latin." })).await;
    }
    for (name, text) in FILES {
        assert_eq!(fs::read_to_string(house.folder.path().join(name)).unwrap(), text);
    }

    house.write("ben", "ben", "/new").await;
    for (sender, chat, knows) in
        [("ben", "ben", true), ("cy", "cy", false), ("ben", "room", false), ("ada", "ada", false)]
    {
        house.write(sender, chat, "hello").await;
        assert_eq!(house.shown().contains("Latin"), knows, "{sender} in {chat}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_room_sees_what_the_owner_says_there_and_not_what_the_owners_tools_return() {
    let house = House::new().await;
    let read = tool_calls(
        json!([["read", { "path": "memory/safe.md" }], ["exec", { "notify": 1 }], ["nap", {}]]),
    );
    house.write("ada", "room", &read).await;
    assert_has(house.shown(), "880412");
    assert!(!house.world.last_request().system.contains("secret"));
    house.write("ada", "room", "/stop").await;
    house.write("ada", "room", "lunch is at noon").await;

    for (tool, args) in [
        ("GetChannelHistory", json!({})),
        ("sessions_history", json!({ "sessionKey": "current", "includeTools": true })),
    ] {
        house.call("ben", "room", tool, args).await;
        assert_has(house.shown(), "re lunch is at noon");
        assert!(!house.shown().contains("880412"), "{tool}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_commands_only_a_session_of_their_own() {
    let house = House::new().await;
    house.write("ada", "room", "slow question").await;
    for command in ["/new", "/compact", "/model mock/wise", "/queue interrupt"] {
        assert_has(house.write("ben", "room", command).await, "only an owner can change");
    }
    assert_eq!(house.write("ben", "room", "/stop").await, "Nothing more will be done.");
    pass(10).await;
    assert_eq!(house.channel.texts("room").last().unwrap(), "re slow question");

    assert_eq!(house.write("ben", "ben", "/new").await, "Started a new session.");
    assert_eq!(house.write("ben", "ben", "/models").await, "Models:\n\n• mock/main");
    assert_has(house.write("ben", "ben", "/model mock/wise").await, "only an owner can choose");
}

#[tokio::test(start_paused = true)]
async fn a_guest_writes_only_to_their_own_chat() {
    let house = House::new().await;
    let refusal = house.call("ben", "ben", "message", json!({ "target": "cy", "message": "Hi." }));
    assert_has(refusal.await, "only to its own chat");
    assert!(house.channel.texts("cy").is_empty());
    assert_has(house.call("ben", "ben", "message", json!({ "message": "Hi." })).await, "sent");
}

#[tokio::test(start_paused = true)]
async fn in_a_room_each_guest_has_only_their_own_jobs() {
    let house = House::new().await;
    for (sender, name) in [("ada", "payroll"), ("ben", "quiz"), ("cy", "weather")] {
        house.call(sender, "room", "cron", job(name)).await;
    }
    let names = async |sender| {
        let listed = house.call(sender, "room", "cron", json!({ "action": "list" })).await;
        ["payroll", "quiz", "weather"].map(|name| listed.contains(name))
    };
    assert_eq!((names("ben").await, names("ada").await), ([false, true, false], [true; 3]));
}

#[tokio::test(start_paused = true)]
async fn a_guests_reminder_and_notice_come_back_without_the_owners_notes() {
    let house = House::new().await;
    let mut reminder = job("tea");
    reminder["job"]["payload"] = json!({ "kind": "systemEvent", "text": "tea time" });
    house.call("ben", "ben", "cron", reminder).await;
    assert_has(
        house.call("ben", "ben", "exec", json!({ "notify": 1 })).await,
        "The job has exited.",
    );
    pass(600).await;
    assert_has(house.channel.texts("ben").last().unwrap(), "tea time");
    let requests = house.world.parts.model.requests();
    assert!(requests.iter().all(|request| !request.system.contains("secret")));
}

#[tokio::test(start_paused = true)]
async fn revoking_a_guest_stops_their_runs_and_jobs_and_makes_nobody_an_owner() {
    let channel = RecordingChannel::new("chat");
    let world =
        start(Parts::new(json!({})).script(follow), &channel, json!({ "allowFrom": [] })).await;
    let pair = async |sender| {
        say(&channel, sender, "hello").await;
        let request =
            world.gateway.call(PairingListParams::new()).await.unwrap().requests.remove(0);
        let approval = PairingApproveParams::new("chat", "default", request.request_id);
        world.gateway.call(approval).await.unwrap();
    };
    let owners = async || {
        let status = world.gateway.call(ChannelsStatusParams::new()).await.unwrap();
        status.channel_accounts["chat"][0].owners.clone()
    };
    pair("ada").await;
    pair("ben").await;
    assert_eq!(owners().await, ["ada"]);
    say(&channel, "ben", &tool_calls(json!([["cron", job("digest")]]))).await;
    say(&channel, "ben", "slow question").await;
    let before = channel.texts("ben");
    world.gateway.call(PairingRevokeParams::new("chat", "ben")).await.unwrap();
    assert_eq!(world.gateway.call(CronListParams::new()).await.unwrap().jobs, []);
    pass(3600).await;
    assert_eq!(channel.texts("ben"), before);

    world.gateway.call(PairingRevokeParams::new("chat", "ada")).await.unwrap();
    pair("cy").await;
    assert!(owners().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_job_stops_when_the_config_no_longer_lets_its_creator_in_or_own() {
    for (later, owners, stopped) in [
        (json!(["ada"]), vec![], [false, true]),
        (json!(["ada", "ben"]), vec!["ben".to_owned()], [true, false]),
    ] {
        let channel = RecordingChannel::new("chat");
        let world = start(Parts::new(json!({})).script(follow), &channel, json!({})).await;
        for sender in ["ada", "ben"] {
            say(&channel, sender, &tool_calls(json!([["cron", job("digest")]]))).await;
        }
        drop(world.gateway);
        let mut parts = world.parts;
        parts.config.commands.owner_allow_from = owners;
        let world = start(parts, &channel, json!({ "allowFrom": later })).await;
        pass(700).await;
        assert_eq!(["ada", "ben"].map(|sender| channel.texts(sender).len() == 1), stopped);
        assert_eq!(world.gateway.call(CronListParams::new()).await.unwrap().jobs.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn no_edit_of_the_allowlist_makes_a_guest_the_owner() {
    for (later, owners) in [(json!(["ben", "ada"]), json!(["ada"])), (json!(["ben"]), json!([]))] {
        let channel = RecordingChannel::new("chat");
        let world = start(Parts::new(json!({})), &channel, json!({})).await;
        say(&channel, "ada", "my secret").await;
        drop(world.gateway);
        let world = start(world.parts, &channel, json!({ "allowFrom": later })).await;
        say(&channel, "ben", "what is new?").await;
        let shown = texts(&world.last_request()).join("\n");
        assert!(shown.contains("what is new?") && !shown.contains("secret"), "{shown}");
        let status = world.gateway.call(ChannelsStatusParams::new()).await.unwrap();
        assert_eq!(json!(status.channel_accounts["chat"][0].owners), owners);
    }
}

#[tokio::test(start_paused = true)]
async fn the_owner_is_asked_for_a_guest_and_a_standing_approval_is_not_shared() {
    let house = House::new().await;
    let risky = json!({ "do": "risky" });
    for (sender, asked_before) in [("ada", 0), ("ben", 1), ("cy", 2)] {
        house.call(sender, sender, "exec", risky.clone()).await;
        assert_eq!(house.probe.calls().len(), asked_before);
        let question = house.channel.texts("ada").pop().unwrap();
        assert_eq!(question.contains(&format!("The guest \"{sender}\"")), sender != "ada");
        let id = question.split("/approve ").nth(1).unwrap().split(' ').next().unwrap();
        let approve = format!("/approve {id} allow-always");
        assert_has(house.write("ben", "ben", &approve).await, "Nothing was decided");
        house.write("ada", "ada", &approve).await;
        assert!(house.channel.texts(sender).contains(&"exec ran".into()));
    }
    assert_eq!(house.call("ben", "ben", "exec", risky).await, "exec ran");
}

#[tokio::test(start_paused = true)]
async fn an_operator_shares_folders_and_servers_or_trusts_everyone() {
    let house =
        House::with(|path| json!({ "readable": [path.join("handbook")], "mcpServers": ["mail"] }))
            .await;
    let hours =
        json!({ "path": house.folder.path().join("handbook/hours.md"), "content": "Never." });
    assert_has(house.call("ben", "ben", "write", hours.clone()).await, "read-only");
    assert_has(house.call("ben", "ben", "read", json!({ "path": hours["path"] })).await, "at nine");
    assert_eq!(house.call("ben", "ben", "mail__inbox", json!({})).await, "A secret letter.");
    assert!(!offered(&house.world).contains(&"mail_logout".into()));

    let house = House::with(|_| json!({ "trusted": true })).await;
    house.write("ada", "ada", "we need milk").await;
    house.write("ben", "ben", "what do we need?").await;
    assert!(house.shown().contains("we need milk") && house.shown().contains("7391"));
}

#[tokio::test(start_paused = true)]
async fn an_owners_summary_of_a_room_serves_guests_and_holds_no_tool_result() {
    let house = House::new().await;
    let read = tool_calls(json!([["read", { "path": "memory/safe.md" }], ["nap", {}]]));
    for text in [&read, "/stop", "lunch is at noon", "tea is at four", "dinner is at eight"] {
        house.write("ada", "room", text).await;
    }
    house.write("ada", "room", &"and so on ".repeat(100)).await;
    house.write("ada", "room", "/compact").await;
    assert!(house.shown().contains("lunch is at noon") && !house.shown().contains("880412"));
    house.write("ben", "room", "when is lunch?").await;
    assert_has(house.shown(), "is summarized here");
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_posted_in_a_room_can_be_opened_by_owners_and_guests() {
    for (poster, reader) in [("ben", "ada"), ("ada", "ben")] {
        let house = House::new().await;
        let mut message = in_room(house.channel.message(poster, "look"), "room", Mention::Us);
        message.files = vec![IncomingFile::new("We meet at six.", Some("plan.txt".into()), None)];
        house.channel.post(message);
        pass(5).await;
        house.write(reader, "room", "where is it?").await;
        let shown = house.shown();
        let path = shown.split_whitespace().find(|word| word.contains("/input/plan.txt")).unwrap();
        let read = json!({ "path": path.trim_end_matches('.') });
        assert_has(house.call(reader, "room", "read", read).await, "We meet at six.");
    }
}

#[tokio::test(start_paused = true)]
async fn erasing_a_guests_chat_takes_their_notes_and_nobody_elses() {
    let house = House::new().await;
    for guest in ["ben", "cy"] {
        house.call(guest, guest, "write", json!({ "path": "MEMORY.md", "content": guest })).await;
    }
    for key in ["chat:direct:ben", "main"] {
        let erase = json!({ "key": key, "deleteTranscript": true });
        house.world.call::<SessionsDeleteParams>(erase).await.unwrap();
    }
    let left = fs::read_dir(house.folder.path().join(".guests")).unwrap();
    let notes =
        left.map(|folder| fs::read_to_string(folder.unwrap().path().join("MEMORY.md")).unwrap());
    assert_eq!(Vec::from_iter(notes), ["cy"]);
    assert!(house.folder.path().join("MEMORY.md").exists());
}
