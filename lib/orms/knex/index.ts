export { bindKnex } from './bind-knex.js';
