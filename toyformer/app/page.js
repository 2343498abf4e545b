// Keeps the picture, its notes and the address in step with the controls. It asks the server itself,
// since a round trip through Gradio's events takes longer than most pictures do.
(() => {
  const find = selector => document.querySelector(selector);
  let choices = null;  // until the address has been read
  let controls = null;  // the names of the controls that each tab uses, in each mode
  let asked = null;
  let isBusy = false;

  function request() {
    const dark = document.body.classList.contains("dark");
    return JSON.stringify({choices, width: find("#notes").clientWidth, dark});
  }

  // A phone hides its scroll bars, so a pane that goes on must say so.
  function tellOfMore() {
    const pane = find("#picture");
    pane.classList.toggle("goes-on", pane.scrollTop + pane.clientHeight < pane.scrollHeight - 8);
  }

  async function draw(body) {
    const headers = {"Content-Type": "application/json"};
    const response = await fetch("view", {method: "POST", headers, body});
    const [picture, notes] = await response.json();
    const next = document.createElement("div");
    next.innerHTML = picture;
    await next.querySelector(".chart")?.decode();  // or the page would jump while it has no height
    find("#picture .view").replaceChildren(...next.children);
    find("#notes .view").innerHTML = notes;
    history.replaceState(null, "", find("[data-address]").dataset.address);
  }

  function giveUp() {
    find("#picture .view").innerHTML = `<p class="problem" role="status">The app did not answer.
      Change any control to try again. If it keeps failing, look for an error in the app's terminal.</p>`;
    find("#notes .view").innerHTML = "";
  }

  // In a drag, only the latest position waits its turn.
  window.redraw = async changes => {
    if (!choices) return;
    Object.assign(choices, changes);
    // The controls never wait for the server, so they still work after a request has failed.
    find("#layout").dataset.controls = controls[choices.tab][choices.mode];
    if (isBusy) return;
    while (asked !== request()) {
      find("#layout").ariaBusy = isBusy = true;
      asked = request();
      await draw(asked).catch(giveUp);
    }
    find("#layout").ariaBusy = isBusy = false;
  };

  window.startDrawing = (firstChoices, controlsByView) => {
    choices = firstChoices;
    controls = controlsByView;
    new ResizeObserver(() => redraw()).observe(find("#notes"));
    new MutationObserver(() => redraw()).observe(document.body, {attributeFilter: ["class"]});
    const sizes = new ResizeObserver(tellOfMore);
    sizes.observe(find("#picture"));
    sizes.observe(find("#picture .view"));
    find("#picture").addEventListener("scroll", tellOfMore);
    redraw();
  };
})();
