/** What all dialogs share: their close button, and closing on a click outside. */

export function setUpDialogs(): void {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.querySelector("[data-closes]")?.addEventListener("click", () => dialog.close());
    // Only the backdrop has the dialog itself as its target. A drag that began inside is no click outside.
    let pressedOutside = false;
    dialog.addEventListener("pointerdown", ({ target }) => {
      pressedOutside = target === dialog;
    });
    dialog.addEventListener("click", ({ target }) => {
      if (pressedOutside && target === dialog) dialog.close();
    });
  }
}
