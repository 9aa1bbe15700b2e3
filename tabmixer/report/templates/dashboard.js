// The banner with the verdict and the winner. It is appended to optuna-dashboard's script.
(async () => {
  const POLL_INTERVAL_MILLISECONDS = 2000;
  const banner = Object.assign(document.createElement("aside"), { id: "tabmixer-result", role: "status" });
  let previousResponse = "";

  function renderResult({ verdict, winner, is_current: isCurrent, study_id: studyId }) {
    if (winner.trial === undefined) return banner.replaceChildren("The search has not finished, so there is no winner yet.");
    const link = document.createElement("a");
    link.href = `/dashboard/studies/${studyId}/trials?numbers=${winner.trial}`;
    link.textContent = `★ Winner: trial ${winner.trial}`;
    const score = winner.confirmed_kl == null ? "not confirmed" : `confirmed held-out KL ${winner.confirmed_kl.toPrecision(5)}`;
    const prefix = isCurrent ? "" : "The search has not finished. This is the result of an earlier command: ";
    banner.replaceChildren(prefix, link, `, ${score}.`, document.createElement("br"), verdict);
  }

  async function pollResult() {
    try {
      const response = await (await fetch("/api/tabmixer/result")).text();
      if (response !== previousResponse) renderResult(JSON.parse(response));
      previousResponse = response;
    } catch {
      // The server has stopped. The last result stays.
    }
    setTimeout(pollResult, POLL_INTERVAL_MILLISECONDS);
  }

  // React creates <main> late, and again on some pages. Its first child is the space under the toolbar.
  function attachBanner() {
    if (!banner.isConnected) document.querySelector("main")?.firstElementChild?.after(banner);
  }

  await pollResult();
  new MutationObserver(attachBanner).observe(document.body, { childList: true, subtree: true });
  attachBanner();
})();
