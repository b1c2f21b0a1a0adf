use std::fs;
use std::path::PathBuf;

use cheliped::ToolOutput;
use cheliped::wire::*;
use cheliped::worker::{Image, OutputFile};
use tempfile::TempDir;

use super::*;

/// Returns an image for the model and a file for the user.
struct Chart;

impl cheliped::Tool for Chart {
    const NAME: &str = "chart";
    const DESCRIPTION: &str = "Draws.";
    type Args = NoArgs;

    async fn call(&self, _: NoArgs, _: &ToolContext) -> Result<ToolOutput, ToolError> {
        let mut output = ToolOutput::from("See [it](sandbox:/chart.csv)");
        output.images.push(Image::new("image/png", &b"pixels"[..]));
        output.files.push(OutputFile::new("chart.csv", "text/csv", &b"1,2"[..]));
        Ok(output)
    }
}

async fn start() -> (TempDir, World) {
    let home = tempfile::tempdir().unwrap();
    let parts = Parts::new(
        json!({ "agents": { "defaults": { "workspace": home.path().join("workspace") } } }),
    );
    let world = parts
        .script(follow)
        .start_with(|builder| builder.tool(Probe::new("read")).tool(Chart))
        .await;
    (home, world)
}

fn folder(home: &TempDir, world: &World) -> PathBuf {
    let system = world.last_request().system;
    home.path()
        .join("workspace")
        .join(system.split([' ', ',']).find(|word| word.starts_with(".sessions/")).unwrap())
}

#[tokio::test]
async fn attachments_are_saved_under_safe_names_and_the_model_is_told_which() {
    let (home, mut world) = start().await;
    let files = ["../../report.pdf", "report.pdf", ".."].map(|name| json!({ "fileName": name, "mimeType": "application/pdf", "content": "JVBERi0xLjcK" }));
    world.send_with("notes", "look", json!({ "attachments": files })).await;
    world.ending("look").await;
    let input = folder(&home, &world).join("input");
    for name in ["report.pdf", "2-report.pdf", "file.pdf"] {
        assert_eq!(fs::read(input.join(name)).unwrap(), b"%PDF-1.7\n");
        assert_has(&texts(&world.last_request())[0], &format!("/input/{name}. Use your tools"));
    }
    let first = texts(&world.last_request()).remove(0);
    world.chat("notes", "more").await;
    assert_eq!(texts(&world.last_request())[0], first, "later requests start alike");

    world
        .call::<SessionsDeleteParams>(json!({ "key": "notes", "deleteTranscript": true }))
        .await
        .unwrap();
    assert!(!input.exists());
}

#[tokio::test]
async fn a_sessions_folder_is_its_own_and_is_never_cleared() {
    let (home, mut world) = start().await;
    let turn = calls(json!([["read", {}]]));
    world.chat("main", &turn).await;
    let own = folder(&home, &world);
    fs::create_dir(own.join("output/kept")).unwrap();
    for file in ["output/old.txt", "temp/scratch.txt"] {
        fs::write(own.join(file), "x").unwrap();
    }
    world.chat("other", &turn).await;
    assert_ne!(folder(&home, &world), own);
    world.chat("main", &turn).await;
    assert_eq!(
        ["output/old.txt", "output/kept", "temp/scratch.txt"].map(|name| own.join(name).exists()),
        [true; 3]
    );
}

#[cfg(unix)]
#[tokio::test]
async fn links_in_a_sessions_folder_lead_nowhere() {
    let (home, mut world) = start().await;
    world.chat("main", "hi").await;
    let (own, outside) = (folder(&home, &world), home.path().join("outside"));
    [&own, &outside].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    fs::write(outside.join("precious"), "x").unwrap();
    for name in ["input", "output"] {
        std::os::unix::fs::symlink(&outside, own.join(name)).unwrap();
    }
    let turn = calls(json!([["read", {}]]));
    world
        .send_with(
            "main",
            &turn,
            json!({ "attachments": [{ "fileName": "a.png", "content": PNG }] }),
        )
        .await;
    assert_eq!(world.ending(&turn).await.state, ChatState::Final);
    assert_eq!(
        fs::read_dir(outside).unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(),
        ["precious"]
    );
    assert!(!texts(&world.last_request()).concat().contains("saved as"));
}

#[tokio::test]
async fn a_tools_images_reach_the_model_and_its_files_the_user() {
    let (_home, mut world) = start().await;
    let turn = calls(json!([["chart", {}]]));
    let payloads = world.agent(&turn, json!({})).await.unwrap().result.unwrap().payloads;
    assert_eq!(
        payloads[0].text, "See [it](sandbox:/chart.csv)",
        "after an upload, links are left alone"
    );
    let address = payloads[0].media_url.as_deref().unwrap();
    assert_eq!(world.gateway.file(address).await.unwrap().unwrap(), "1,2");
    assert!(
        matches!(world.last_request().messages.last(), Some(PromptMessage::User(shown)) if shown.images[0].bytes == "pixels")
    );
    assert!(world.events().iter().any(|event| matches!(&**event, Event::Agent(event) if matches!(&event.step, AgentStep::FileUploaded(file) if file.url == address))));
}
