apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata: { name: pool }
spec:
  target: { apiVersion: example.com/v1, kind: Pool }
  customizations:
    replicaResource:
      luaScript: |
        local kube = require("kube")
        function GetReplicas(pool)
          return pool.spec.size, kube.accuratePodRequirements(pool.spec.template)
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(pool, replicas)
          pool.spec.size = replicas
          return pool
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(pool)
          return pool.status ~= nil and pool.status.ready == pool.spec.size
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(pool, items)
          local ready = 0
          for _, item in ipairs(items or {}) do
            ready = ready + (item.status and item.status.ready or 0)
          end
          pool.status = { ready = ready }
          return pool
        end
    dependencyInterpretation:
      luaScript: |
        local kube = require("kube")
        function GetDependencies(pool)
          return kube.getPodDependencies(pool.spec.template, pool.metadata.namespace)
        end
