export { bindDataSource } from './bind-data-source.js';
