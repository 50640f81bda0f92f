// Unpacks the libraries, and then draws the page with the `main` that a later script defines.

window.MathJax = {
  startup: { typeset: false },
  // No package here makes links or styles, or loads a file.
  tex: {
    packages: ["base", "ams", "boldsymbol", "upgreek", "gensymb", "configmacros"],
    macros: { mmlToken: "\\unknown", AA: "\\mathring{\\mathrm{A}}" },
  },
  svg: { fontCache: "none" },
  options: { enableMenu: false, enableAssistiveMml: false },
};

async function loadLibraries() {
  for (const packed of document.querySelectorAll('script[type="application/gzip"]')) {
    const stream = new Blob([bytesOf(packed.textContent)]).stream().pipeThrough(new DecompressionStream("gzip"));
    document.head.append(element("script", { textContent: await new Response(stream).text() }));
  }
  await MathJax.startup.promise;
}

/** @param {string} base64 @returns {Uint8Array} */
function bytesOf(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
}

addEventListener("DOMContentLoaded", async () => {
  const page = document.querySelector("main");
  try {
    await loadLibraries();
    page.replaceChildren(element("div", {}, main(JSON.parse(document.getElementById("data").textContent))));
  } catch (error) {
    page.replaceChildren(element("p", {}, `This page could not be drawn, and may need a newer browser: ${error}`));
    throw error;
  } finally {
    page.ariaBusy = "false";
  }
  let [drawnAt, timer] = [pageWidth(), null];
  const refit = () => {
    if (Math.abs(pageWidth() - drawnAt) > 24) {
      drawnAt = pageWidth();
      document.querySelectorAll("figure").forEach((figure) => figure.redraw());
    }
  };
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(refit, 200);
  });
});
