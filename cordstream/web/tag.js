// cordstream's tag: gives the reader's segments to Google Ad Manager and to Prebid.js.
(() => {
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const deadlineMs = Number(script.dataset.deadline ?? 50);
  const STALE_MS = 30_000;
  /** @type {Answer} */
  const NOTHING = { gam: {}, openrtb: [] };

  let answer = NOTHING;
  let allowed = false;
  let askedAt = 0;
  /** @type {Promise<unknown>} Settles when the latest question has been answered or refused. */
  let asked;
  /** @type {Promise<unknown> | null} One deadline serves all who wait for that question. */
  let waited = null;
  let decided = () => {};
  const ours = { keys: new Set(), names: new Set(), signals: false };

  window.googletag ??= /** @type {typeof googletag} */ ({ cmd: /** @type {unknown} */ ([]) });
  window.pbjs ??= /** @type {Prebid} */ ({});
  const prebid = window.pbjs;
  prebid.que ??= [];

  function tellGoogle() {
    /** @type {Record<string, string[] | null>} */
    const targeting = {};
    for (const key of Object.keys(answer.gam)) ours.keys.add(key);
    for (const key of ours.keys) targeting[key] = answer.gam[key] ?? null;
    if (ours.keys.size) googletag.setConfig({ targeting });
    const iab = answer.openrtb.find((entry) => entry.ext?.segtax === 4);
    ours.signals ||= Boolean(iab);
    const values = iab?.segment.map((segment) => segment.id) ?? [];
    if (ours.signals)
      googletag.setConfig({ pps: { taxonomies: { IAB_AUDIENCE_1_1: { values } } } });
  }

  function tellPrebid() {
    for (const entry of answer.openrtb) ours.names.add(entry.name);
    if (!ours.names.size) return;
    const ortb2 = prebid.getConfig("ortb2") ?? {};
    const others = (ortb2.user?.data ?? []).filter((entry) => !ours.names.has(entry.name));
    const user = { ...ortb2.user, data: [...others, ...answer.openrtb] };
    prebid.setConfig({ ortb2: { ...ortb2, user } });
  }

  /** @param {Answer} next */
  function use(next) {
    answer = next;
    googletag.cmd.push(tellGoogle);
    prebid.que.push(tellPrebid);
    dispatchEvent(new CustomEvent("cordstream", { detail: answer }));
  }

  function refresh() {
    if (!allowed) return ready();
    askedAt = Date.now();
    waited = null;
    /** @type {Promise<unknown>} */
    const question = fetch(new URL("v1/page", script.src), { credentials: "include" })
      .then((response) => (response.ok ? response.json() : answer))
      .then((next) => allowed && asked === question && use(next))
      .catch(() => {});
    asked = question;
    asked.then(decided);
    return ready();
  }

  function ready() {
    waited ??= Promise.race([asked, new Promise((resolve) => setTimeout(resolve, deadlineMs))]);
    return waited.then(() => answer);
  }

  /** @param {boolean} given */
  function consent(given) {
    const was = allowed;
    allowed = given && !navigator.globalPrivacyControl;
    if (allowed && !was) refresh();
    if (allowed) return;
    use(NOTHING);
    decided();
  }

  /** @param {TcData} data */
  function onTcf(data) {
    if (data?.gdprApplies === false) consent(true);
    else if (data?.eventStatus && data.eventStatus !== "cmpuishown")
      consent([1, 3, 4].every((purpose) => data.purpose?.consents?.[purpose]));
  }

  /** @param {GppEvent} event */
  function onGpp({ pingData }) {
    if (pingData?.signalStatus !== "ready") return;
    const sections = Object.values(pingData.parsedSections ?? {}).flat();
    const optOuts = ["SaleOptOut", "SharingOptOut", "TargetedAdvertisingOptOut"];
    consent(!sections.some((section) => optOuts.some((name) => section?.[name] === 1)));
  }

  function holdAuctions() {
    prebid.requestBids.before((next, request) => {
      if (Date.now() > askedAt + STALE_MS) refresh();
      ready()
        .then(tellPrebid) // again, in case the page has since replaced its config
        .finally(() => next(request));
    });
  }

  asked = new Promise((resolve) => {
    decided = () => resolve(null);
  });
  window.cordstream = { ready, refresh, consent };
  if (prebid.libLoaded) prebid.que.push(holdAuctions);
  else prebid.que.unshift(holdAuctions);
  if (window.__tcfapi) window.__tcfapi("addEventListener", 2, onTcf);
  else if (window.__gpp) window.__gpp("addEventListener", onGpp);
  else if (script.dataset.consent !== "manual") consent(true);
})();
