import { load } from "ocellus";

const [form, button, progress, output, alert] = document.querySelectorAll(
  "form, button, progress, output, [role=alert]",
);

function onProgress({ stage, done, total }) {
  if (stage === "weights") progress.value = done / total;
}

async function ask({ model: name, image, text, tokens }) {
  const model = await load(name, { onProgress });
  const content = [
    { type: "image", image },
    { type: "text", text },
  ];
  const options = { max_new_tokens: Number(tokens), image_splitting: false };
  try {
    for await (const piece of model.stream([{ role: "user", content }], options)) output.append(piece);
  } finally {
    model.dispose();
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  output.textContent = alert.textContent = "";
  button.disabled = true;
  await ask(Object.fromEntries(new FormData(form))).catch((error) => alert.append(error.message));
  button.disabled = false;
});
