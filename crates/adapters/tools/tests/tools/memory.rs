use serde_json::json;

use crate::Home;

fn notes() -> Home {
    Home::with(&[
        ("MEMORY.md", "# Food\nThe user likes the soup.\n\n# Pets\nThe cat is called Biscuit.\n"),
        ("memory/2031/05-01.md", "用户喜欢喝绿茶。\n"),
        ("memory/2031/05-02.md", "绿色的茶杯\n"),
        ("memory/2031/05-03.md", "the the the the\n"),
        ("memory/cat.txt", "cat"),
        ("cat.md", "cat"),
    ])
}

#[tokio::test]
async fn the_best_passage_comes_first_with_its_lines() {
    let home = notes();
    for (query, start) in [
        ("the CAT?", "MEMORY.md#L4-L5\n# Pets\nThe cat is called Biscuit.\n"),
        ("绿茶", "memory/2031/05-01.md#L1-L1\n"),
        ("杯", "memory/2031/05-02.md#L1-L1\n"),
        ("walrus", "No matches."),
    ] {
        let found = home.ok("memory_search", json!({ "query": query })).await;
        assert!(found.starts_with(start) && !found.contains("cat."), "{found}");
    }
    home.fails("memory_search", json!({ "query": "?" }), "no words").await;
    assert_eq!(Home::with(&[]).ok("memory_search", json!({ "query": "a" })).await, "No matches.");
}

#[tokio::test]
async fn a_long_line_is_shown_where_it_matches() {
    for shift in 0..3 {
        let line = format!("{}{} needle", "a".repeat(shift), "蟹".repeat(2000));
        let found = Home::with(&[("MEMORY.md", &line)])
            .ok("memory_search", json!({ "query": "needle" }))
            .await;
        assert!(
            found.starts_with("MEMORY.md#L1-L1\n")
                && found.contains("needle")
                && found.len() < 1100
        );
    }
}

#[tokio::test]
async fn get_reads_notes_only() {
    let home = notes();
    let part = home.ok("memory_get", json!({ "path": "MEMORY.md", "from": 4, "lines": 1 })).await;
    assert_eq!(part, "# Pets\n[More lines follow. Read on with from=5.]");
    for path in ["cat.md", "memory/cat.txt", "memory/../cat.md"] {
        home.fails("memory_get", json!({ "path": path }), "neither").await;
    }
}

#[tokio::test]
async fn groups_and_channels_get_nothing() {
    let mut home = notes();
    let args = json!({ "query": "cat", "path": "MEMORY.md" });
    for tool in ["memory_search", "memory_get"] {
        for session in ["agent:main:telegram:group:1", "agent:main:slack:channel:c1:thread:2"] {
            home.context.session = session.parse().unwrap();
            home.fails(tool, args.clone(), "private").await;
        }
        home.context.session = "agent:main:telegram:direct:1".parse().unwrap();
        assert!(home.ok(tool, args.clone()).await.contains("Biscuit"));
    }
}

#[tokio::test]
async fn related_words_names_and_dates_are_found() {
    let home = Home::with(&[
        ("memory/family.md", "Mira is allergic to peanuts.\n"),
        ("memory/2031-05-03.md", "We were running late.\n"),
        ("memory/2031-06-04-dentist.md", "Nothing hurt.\n"),
    ]);
    for (query, file) in [
        ("peanut", "family"),
        ("allergies", "family"),
        ("what about the family?", "family"),
        ("who runs", "2031-05-03"),
        ("2031-05-03", "2031-05-03"),
        ("June 4th", "2031-06-04-dentist"),
        ("dentist", "2031-06-04-dentist"),
    ] {
        let found = home.ok("memory_search", json!({ "query": query })).await;
        assert!(found.starts_with(&format!("memory/{file}.md#L1-L1\n")), "{query}: {found}");
    }
}

#[tokio::test]
async fn the_index_follows_the_files() {
    let home = Home::with(&[("memory/pets.md", "a cat")]);
    let search = async |query| home.ok("memory_search", json!({ "query": query })).await;
    let file = std::fs::File::options().write(true).open(home.path("memory/pets.md")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(search("cat").await.contains("a cat"));
    for pet in ["dog", "eel"] {
        home.put("memory/pets.md", format!("a {pet}"));
        assert!(search(pet).await.contains(pet));
    }
    std::fs::remove_file(home.path("memory/pets.md")).unwrap();
    assert_eq!(search("eel").await, "No matches.");
}
