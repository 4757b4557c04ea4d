// Covers the page once the server is gone, since its controls would go on moving over stale maps.

export default () => {
  if (document.getElementById("connection-lost")) return
  const dialog = document.createElement("dialog")
  dialog.id = "connection-lost"
  dialog.setAttribute("role", "alert")
  dialog.innerHTML = `
    <style>
      #connection-lost { max-width: min(380px, 75vw); padding: 18px 24px; border: none; border-radius: 10px;
        font: 14px/1.5 Helvetica, Arial, sans-serif; box-shadow: 0 4px 24px #14213d66; }
      #connection-lost::backdrop { background: #e9edf3cc; }
    </style>
    <b>The connection to the server is lost.</b>
    <p>This page no longer follows its controls. Start the server again if it has stopped, then reload.</p>
    <button onclick="location.reload()">Reload</button>`
  dialog.addEventListener("close", () => dialog.showModal()) // Escape must not bring the controls back
  document.body.append(dialog)
  dialog.showModal()
}
