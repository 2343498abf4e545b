// Every picture and position was worked out when the page was written. This only chooses among them.
for (const slider of document.querySelectorAll(".slider input")) {
  const explorer = slider.closest(".explorer");
  const chosen = (list) => JSON.parse(list)[slider.value];
  const show = () => {
    const count = chosen(slider.dataset.counts);
    explorer.querySelector("output").textContent = count;
    slider.setAttribute("aria-valuetext", count);
    for (const picture of explorer.querySelectorAll("[data-frames]")) {
      const frame = chosen(picture.dataset.frames);
      picture.style.visibility = frame ? "" : "hidden";
      const [address, mark] = frame ?? [picture.src, ""];
      picture.src = address;
      picture.nextElementSibling.textContent = mark;
    }
    for (const marker of explorer.querySelectorAll(".marker")) {
      marker.style.left = chosen(marker.dataset.lefts);
      marker.hidden = !marker.style.left;
    }
  };
  slider.addEventListener("input", show);
  show();
}

// A phone hides its scroll bars, so what is too wide must say so.
for (const pane of document.querySelectorAll(".scroll")) {
  const tell = () => pane.previousElementSibling.hidden = pane.scrollWidth <= pane.clientWidth + 1;
  new ResizeObserver(tell).observe(pane);
}
