//! Asks a model about a picture and streams the answer: `cargo run --release -p ocellus --example ask -- IMAGE [MODEL]`.

use ocellus::{DEFAULT_MODEL, Event, Image, Message, Model, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let image = Image::decode(&std::fs::read(arguments.next().ok_or("name an image")?)?)?;
    ocellus::block_on(async {
        let model = Model::load(arguments.next().as_deref().unwrap_or(DEFAULT_MODEL)).await?;
        let mut generation =
            model.generate(Request::new([Message::user().image(image).text("What is in this picture?")]));
        while let Some(event) = generation.next_event().await? {
            if let Event::Text(piece) = event {
                print!("{piece}");
            }
        }
        println!();
        Ok(())
    })
}
