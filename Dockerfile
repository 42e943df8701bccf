# The image for `flotilla relay` and `flotilla run`. It has never been built: test/aws repeats its steps in directories.
FROM --platform=$BUILDPLATFORM node:26-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build

FROM node:26-slim
WORKDIR /app
COPY --from=build /src/package.json ./
COPY --from=build /src/dist ./dist
COPY --from=build /src/infra/kubernetes/rbac ./infra/kubernetes/rbac
USER 1000:1000
EXPOSE 8080 8081
ENTRYPOINT ["node", "dist/flotilla.js"]
CMD ["relay", "--metrics-bind-address=:8080", "--health-probe-bind-address=:8081"]
