import { type Binding, getBindingType } from "../api/binding.ts";
import type { ObjectRef } from "../api/meta.ts";
import { getDefaultBindingRef, getHashedBindingRef } from "../api/names.ts";
import { isTemplateBinding } from "../domain/bindings/ownership.ts";
import type { BindingLookup } from "../domain/propagation/bind-target.ts";
import type { KubeClient } from "../kube/client.ts";
import type { CachePolicy } from "../kube/session/read-session.ts";

/** Decides between the bindings that are stored under the template's default name and under its hashed name. */
function selectBinding(template: ObjectRef, byDefault?: Binding, byHash?: Binding): BindingLookup {
  const isDefault = byDefault
    ? isTemplateBinding(byDefault, template)
    : !(byHash && isTemplateBinding(byHash, template));
  return isDefault
    ? { name: getDefaultBindingRef(template).name, binding: byDefault }
    : { name: getHashedBindingRef(template).name, binding: byHash };
}

/** `findByName` looks in the template's namespace. */
export function findBinding(template: ObjectRef, findByName: (name: string) => Binding | undefined): BindingLookup {
  const [byDefault, byHash] = [getDefaultBindingRef, getHashedBindingRef].map((getRef) =>
    findByName(getRef(template).name),
  );
  return selectBinding(template, byDefault, byHash);
}

/**
 * A binding keeps its hashed name after the default name is free again. Without `mayBeHashed`, the hashed name is read
 * only while another template has the default name, which saves a request for each template that has no binding.
 */
export async function readBinding(
  kube: KubeClient,
  template: ObjectRef,
  { mayBeHashed = true, cache }: { mayBeHashed?: boolean; cache?: CachePolicy } = {},
): Promise<BindingLookup> {
  const type = getBindingType(template.namespace);
  const [defaultRef, hashedRef] = [getDefaultBindingRef(template), getHashedBindingRef(template)];
  const byDefault = await kube.get(type, defaultRef, { cache });
  const needsHashed =
    (byDefault ? !isTemplateBinding(byDefault, template) : mayBeHashed) && hashedRef.name !== defaultRef.name;
  return selectBinding(template, byDefault, needsHashed ? await kube.get(type, hashedRef, { cache }) : undefined);
}
