export { endLoan as forgetLevels } from '../../context/sql-handle.js';
