//! A web server on loopback that also plays the user's own proxy, so that no made-up name is ever looked up.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::site::{Agent, Site};

pub(super) struct Server {
    pub(super) port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Serves the site's `www` folder under every name.
    pub(super) fn start(site: &Site) -> Self {
        site.shell("mkdir -p @/www; echo hello >@/www/page");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (folder, requests) = (site.top.join("www"), Arc::clone(&server.requests));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (folder, requests) = (folder.clone(), Arc::clone(&requests));
                std::thread::spawn(move || answer(&client, &folder, &requests));
            }
        });
        server
    }

    /// One whose user has set this server as their proxy.
    pub(super) fn behind(&self, site: &Site) -> Agent {
        site.agent_with(|command| command.env("ALL_PROXY", format!("http://127.0.0.1:{}", self.port)))
    }

    /// The method and target of each request since the last call.
    pub(super) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn answer(mut client: &TcpStream, folder: &Path, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);
    loop {
        let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else { return Ok(()) };
        requests.lock().unwrap().push(request.into());
        let Some(target) = request.strip_prefix("GET ") else {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            continue;
        };
        let path = target.trim_start_matches("http://").split_once('/').map_or("", |(_, path)| path);
        let (status, body) = match std::fs::read(folder.join(path.trim_end_matches('/'))) {
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        let kind = if body.starts_with(b"<") { "text/html" } else { "application/octet-stream" };
        let head = format!("Content-Type: {kind}\r\nETag: \"1\"\r\nContent-Length: {}", body.len());
        write!(client, "HTTP/1.1 {status}\r\n{head}\r\nConnection: close\r\n\r\n")?;
        return client.write_all(&body);
    }
}
