// The WIT beside this folder documents the host's modules.
declare module "tenon:*";
