// The tabs of scans and of resident memory.

import type { Scene } from "../model/scene";
import type { Tab } from "../views/toolbar";
import { Holders } from "./holders";
import { Lost } from "./lost";
import { Resident, hasResident } from "./resident";
import { Scanner } from "./scanner";
import { canScan, pointersOf } from "./scope";

/** `refresh` fetches a served page's data again. */
export function scanTabs(refresh: () => void): Tab[] {
  const scanner = new Scanner(refresh);
  const hasScan = (scene: Scene): boolean => canScan(scene) || (scene.sheet.scans?.pointers.length ?? 0) > 0;
  // A figure in the URL asks for a view of stacks.
  const hasLosses = (scene: Scene): boolean => !scene.state.figure && (pointersOf(scene)?.verdict?.[0][0] ?? 0) > 0;
  return [
    { name: "lost", title: "Lost", view: new Lost(scanner), offered: hasScan, opening: hasLosses },
    { name: "holders", title: "Holders", view: new Holders(scanner), offered: hasScan },
    { name: "resident", title: "Resident", view: new Resident(scanner), offered: hasResident },
  ].map((tab) => ({ ...tab, ownFigures: true }));
}
