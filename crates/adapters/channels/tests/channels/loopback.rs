use axum::Router;
use cheliped_delivery::{Content, OutgoingFile};
use cheliped_types::Attachment;
use tokio::net::{TcpListener, TcpSocket};

/// Serves `router` until the test ends, and returns its URL.
pub(crate) async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

/// A URL that refuses connections for as long as the socket is kept.
pub(crate) fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Ends the task of a handler's connection, which closes it without an answer.
pub(crate) fn hang_up() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

/// The file `crab`, which holds `claws`.
pub(crate) fn file(mime_type: &str, as_voice: bool) -> Content {
    let stored = Attachment::new("blob", mime_type, 5_u64).name("crab".to_owned());
    let mut file = OutgoingFile::new(&stored, "claws");
    file.as_voice = as_voice;
    Content::File(file)
}
