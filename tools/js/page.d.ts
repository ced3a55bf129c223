// What the tag relies on in the page, beside Google's published types.

interface DataEntry {
  name: string;
  segment: { id: string }[];
  ext?: { segtax?: number };
}

interface Answer {
  gam: Record<string, string[]>;
  openrtb: DataEntry[];
}

interface Prebid {
  que: (() => void)[];
  libLoaded?: boolean;
  getConfig(name: "ortb2"): { user?: { data?: DataEntry[] } } | undefined;
  setConfig(config: object): void;
  requestBids: { before(hook: (next: (request: unknown) => void, request: unknown) => void): void };
}

interface TcData {
  gdprApplies?: boolean;
  eventStatus?: string;
  purpose?: { consents?: Record<number, boolean> };
}

interface GppEvent {
  pingData?: {
    signalStatus?: string;
    parsedSections?: Record<string, Record<string, unknown> | Record<string, unknown>[]>;
  };
}

interface Navigator {
  globalPrivacyControl?: boolean;
}

interface Window {
  pbjs: Prebid;
  cordstream: {
    ready(): Promise<Answer>;
    refresh(): Promise<Answer>;
    consent(given: boolean): void;
  };
  __tcfapi?: (command: string, version: number, callback: (data: TcData) => void) => void;
  __gpp?: (command: string, callback: (event: GppEvent) => void) => void;
}
